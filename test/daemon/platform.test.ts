import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { openPlatform } from '../../src/daemon/platform.js';
import { seedDiscovery } from '../../src/network/static-discovery.js';
import { hurriedRuntime } from '../aws-bed/hurried-runtime.js';

const { signal } = new AbortController();

describe('a platform with no cloud', () => {
  let dir;
  beforeEach(() => (dir = mkdtempSync(path.join(tmpdir(), 'platform-'))));
  afterEach(() => rmSync(dir, { recursive: true, force: true }));

  const open = (options) =>
    openPlatform({ peers: [], volumeTags: [], grpcPort: 3996, env: {}, ...options }, hurriedRuntime());
  const acquire = async (options, onWaiting = () => {}) =>
    (await open(options)).volumes.acquire({ signal, onWaiting });
  function reason(options) {
    const stop = new AbortController();
    return open(options)
      .then(({ volumes }) => volumes.acquire({ signal: stop.signal, onWaiting: (why) => stop.abort(why) }))
      .catch((why) => why.message ?? why);
  }

  it('waits for a missing data directory rather than making it', async () => {
    const dataDir = path.join(dir, 'data');
    const reasons = [];
    const volume = await acquire({ dataDir, name: 'a' }, (why) => reasons.push(why) && mkdirSync(dataDir));
    expect(reasons.join()).to.contain(`${dataDir} does not exist`);
    await volume.verify();
    rmSync(dataDir, { recursive: true });
    expect(await volume.verify().catch((error) => error.code)).to.equal('not-found');
  });

  it('makes a name as kOps does, and keeps it', async () => {
    const { name } = await acquire({ dataDir: dir });
    expect(readFileSync(path.join(dir, 'myid'), 'utf8'))
      .to.equal(name)
      .and.match(/^[\w-]{22}$/);
    expect((await acquire({ dataDir: dir })).name).to.equal(name);
  });

  it('reads a name as an editor saved it, and refuses one that is no name', async () => {
    writeFileSync(path.join(dir, 'myid'), '\ufeff etcd-a\r\n\n');
    expect((await acquire({ dataDir: dir })).name).to.equal('etcd-a');
    writeFileSync(path.join(dir, 'myid'), '../a');
    expect(await reason({ dataDir: dir })).to.contain('myid gives the member name "../a"');
  });

  it('expects the listed peers, else those of the name tag, else only itself', async () => {
    const expected = async (options, volume) =>
      (await open({ dataDir: dir, ...options })).expected(volume).value;
    const volume = { name: 'a', expectedNames: ['a', 't'] };
    expect(await expected({ peers: [{ name: 'p' }, { name: 'a' }] }, volume)).to.eql(['a', 'p']);
    expect(await expected({}, volume)).to.eql(['a', 't']);
    expect(await expected({}, { name: 'a' })).to.eql(['a']);
  });

  it('takes an external volume by prefix, and its peers from the static config', async () => {
    const staticConfig = { nodes: [0, 1].map((n) => ({ id: `c--main--${n}`, ip: [`node${n}`] })) };
    const options = { volumeProvider: 'external', volumeTags: ['c--main--'], mountRoot: dir, staticConfig };
    expect(await reason(options)).to.contain(`no directory matches ${dir}/disks/c--main--*/mnt`);
    for (const made of ['c--main--0/mnt', 'c--main--1', 'c--events--0/mnt']) {
      mkdirSync(path.join(dir, 'disks', made), { recursive: true });
    }
    const volume = await acquire(options);
    expect(volume).to.include({ name: 'c--main--0', baseDir: `${dir}/disks/c--main--0/mnt` });
    const platform = await open(options);
    expect(platform.expected(volume).value).to.eql(['c--main--0', 'c--main--1']);
    expect(await platform.discovery.discover(signal)).to.deep.include({
      name: 'c--main--1',
      host: 'node1',
      port: 3996,
    });
    expect(await reason({ ...options, volumeTags: ['c--'] })).to.contain('c--events--0 and c--main--0');
  });

  it('reads seeds, passing over files that are not addresses', async () => {
    for (const name of ['10.0.0.1', 'README']) writeFileSync(path.join(dir, name), '');
    expect(await seedDiscovery(dir, 1).discover(signal)).to.eql([
      { name: 'ip-10-0-0-1', host: '10.0.0.1', port: 1 },
    ]);
  });

  it('refuses settings that cannot work', async () => {
    expect(await reason({})).to.equal('there is nowhere to keep data');
    expect(await reason({ volumeProvider: 'external' })).to.contain('exactly one --volume-tag');
  });
});
