import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { needs } from '../test/parts/needs.js';
import { etcdVersion } from '../test/parts/programs.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import type { TestHost } from './harness/host.js';
import { put, valuesOn } from './harness/restoring.js';

const RIGHT = 'the value as it was written';
const WRONG = 'the value after it was hurt';

const databaseIn = (root: string) => path.join(root, readdirSync(root)[0], 'member/snap/db');

/** Stops the host and changes one value in its database, as a bad disk might. */
async function alter(host: TestHost): Promise<void> {
  await host.stop();
  const file = databaseIn(path.join(host.dataDir, 'data'));
  const content = readFileSync(file, 'latin1');
  expect(content.includes(RIGHT), 'the value is in the database').to.equal(true);
  writeFileSync(file, content.replaceAll(RIGHT, WRONG), 'latin1');
}

async function findsAndReplaces(cluster: TestCluster): Promise<TestHost> {
  const writer = cluster.writer({ everyMs: 100 });
  await put(cluster.hosts[0], '/precious', RIGHT);
  await writer.progress(10);
  const { members } = await cluster.until("etcd's leader", ({ members }) =>
    members.some(({ etcdLeader }) => etcdLeader),
  );
  const host = cluster.host(members.find(({ etcdLeader }) => etcdLeader).name);
  const ids = () => Promise.all(cluster.hosts.map(async (each) => (await each.client().status()).memberId));
  const before = await ids();
  await alter(host);
  host.start();

  await cluster.until(
    'the replacement',
    ({ lastOutcome }) => lastOutcome?.kind === 'replace' && lastOutcome.result === 'done',
  );
  await cluster.until(
    'agreement',
    ({ hashCheck, health }) => hashCheck?.result === 'agree' && health === 'healthy',
  );
  await writer.verify();
  const after = await ids();
  expect(cluster.hosts.filter((_each, index) => after[index] !== before[index])).to.deep.equal([host]);
  expect(await valuesOn([host], '/precious')).to.deep.equal([RIGHT]);
  expect(
    readFileSync(databaseIn(path.join(host.dataDir, 'data-trashcan')), 'latin1').includes(WRONG),
  ).to.equal(true);
  expect((await cluster.ctl('history')).stdout.replace(/\s+/g, ' ')).to.include(
    `the data on ${host.name} differs from the majority's`,
  );
  return host;
}

describe('a member whose database was altered while it was stopped', function () {
  needs('etcd 3.4.23', 'etcd 3.5');
  this.timeout(300_000);
  const create = useClusters();

  it('is found by the scheduled comparison and replaced, where etcd serves the wrong data', async () => {
    await findsAndReplaces(
      await (await create({ version: '3.4.23', flags: ['--hash-check-interval=3s'] })).start(),
    );
  });

  it('is replaced without waiting for the schedule, where etcd refuses to start', async () => {
    // etcd knows no peers to check itself against until it has written a Raft snapshot.
    const cluster = await create({ version: etcdVersion('3.5'), env: { ETCD_SNAPSHOT_COUNT: '5' } });
    const host = await findsAndReplaces(await cluster.start());
    expect(host.log()).to.include('found data inconsistency with peers');
  });
});
