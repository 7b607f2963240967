import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { until } from '../../e2e/harness/until.js';
import { inspectSnapshot } from '../../src/snapshot/inspect-snapshot.js';
import { writeSnapshotFile } from '../../src/snapshot/snapshot-file.js';
import { needs, partPath } from '../parts/needs.js';
import { PlainMember } from '../parts/plain-etcd.js';

describe("a snapshot's etcd version", function () {
  this.timeout(200_000);
  needs('etcd 3.4.23');
  let dir, members;
  before(() => {
    dir = mkdtempSync(path.join(tmpdir(), 'undecided-'));
    members = ['a', 'b', 'c'].map(
      (name) => new PlainMember(name, partPath('etcd 3.4.23', 'etcd'), dir, { size: 3 }),
    );
  });
  after(async () => {
    await Promise.all(members.map((member) => member.kill()));
    for (const { client } of members) client.close();
    rmSync(dir, { recursive: true });
  });

  it('is unknown, and not 3.0, while one of the founders has never been up', async () => {
    const [a, b] = members;
    for (const member of [a, b]) member.start(members, 'new');
    await until('a cluster version', async () => (await a.client.clusterVersion()) === '3.0.0');
    await a.client.raw.put('after').value('the version');
    const file = path.join(dir, 'snapshot.db');
    await writeSnapshotFile(a.client.snapshot({}), file, { what: 'the snapshot' });
    expect(await inspectSnapshot(file)).to.include({ revision: 2n, clusterVersion: undefined });
  });
});
