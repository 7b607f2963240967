import { rejects } from 'node:assert/strict';
import { chmod, mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { announce, chooseAnnouncement, readAnnouncements } from '../../src/options/host-registry.js';

const daemon = (clusterName) => ({
  clusterName,
  endpoint: '127.0.0.1:1',
  pkiDir: '/pki',
  insecure: false,
  backupStore: '/store',
});

describe('the host registry', () => {
  let dir;
  beforeEach(async () => (dir = await mkdtemp(path.join(tmpdir(), 'registry-'))));
  afterEach(() => rm(dir, { recursive: true }));

  it('finds the only cluster, else the named one, else etcd', async () => {
    const find = async (name) =>
      chooseAnnouncement(await readAnnouncements([path.join(dir, 'absent'), dir]), name);
    expect(await find()).to.be.undefined;
    await announce(dir, daemon('events'));
    expect(await find()).to.deep.equal(daemon('events'));
    await announce(dir, daemon('cilium'));
    await rejects(find(), { hint: /cilium, events/ });
    await announce(dir, daemon('etcd'));
    expect(await find()).to.deep.equal(daemon('etcd'));
    expect(await find('cilium')).to.deep.equal(daemon('cilium'));
    await rejects(find('main'), /no daemon of the cluster main/);
  });

  it("leaves out the daemon's environment", async () => {
    await announce(dir, { ...daemon('etcd'), env: { S3_SECRET_ACCESS_KEY: 'hunter2' } });
    expect(await readFile(path.join(dir, 'etcd.json'), 'utf8')).not.to.include('hunter2');
  });

  it('refuses a directory that anyone can write to', async () => {
    await chmod(dir, 0o777);
    await rejects(announce(dir, daemon('etcd')), /other users can write/);
    await rejects(readAnnouncements([dir]), /other users can write/);
  });
});
