import { randomBytes, randomUUID } from 'node:crypto';
import { expect } from 'chai';
import { readRecord } from '../src/store/record-object.js';
import { needs } from '../test/parts/needs.js';
import { ask } from './harness/changes.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { PATIENCE_MS, until } from './harness/until.js';
import type { Writer } from './harness/writer.js';

const MIB = 1024 * 1024;
const QUOTA = 16 * MIB;
const VALUE = randomBytes(MIB / 4);
const FLAGS = ['--quota-backend-bytes=16MiB', '--defrag-threshold=2MiB', '--journal-interval=1s'];

/** Writes until the database has the size or, with none given, until etcd says that it is full. */
async function fill(cluster: TestCluster, keyOf: () => string, sizeBytes = Infinity, value = VALUE) {
  const client = cluster.hosts[0].client();
  const grown = async () => {
    try {
      await client.raw.kv.put({ key: Buffer.from(keyOf()), value });
    } catch (error) {
      if (sizeBytes === Infinity && /space exceeded/.test(error.message)) return true;
      throw error;
    }
    return (await client.status()).dbSizeBytes >= sizeBytes;
  };
  await until('the database to grow', grown, { everyMs: 30 });
}

async function history(cluster: TestCluster): Promise<string[]> {
  const { record } = await readRecord(cluster.store);
  return record.history.map(({ text }) => text);
}

const defragmented = (lines: string[]) =>
  lines.flatMap((line) => /^(\S+) is defragmented/.exec(line)?.[1] ?? []);

describe('a cluster with a quota of 16 MiB', function () {
  this.timeout(300_000);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let writer: Writer;
  const pids = () => cluster.hosts.map((host) => host.etcdPid());
  const raftTerm = async () => {
    const read = () => cluster.hosts[0].client().raw.kv.range({ key: Buffer.from('/none') });
    return Number((await until('a read', read)).header.raft_term);
  };

  before(async () => {
    cluster = await (await create({ flags: [...FLAGS, '--backup-interval=10s'] })).start();
    writer = cluster.writer({ everyMs: 100 });
  });

  it('renews but does not defragment while a member is down, and does when it is back', async () => {
    const [first, , last] = cluster.hosts;
    await last.powerOff();
    const survivors = pids().slice(0, 2);
    await fill(cluster, () => '/churn', 7 * MIB);
    await until('a compaction', async () => {
      await first.client().compact(await first.client().linearizableRevision());
      return true;
    });
    const held = await cluster.until(
      'a defragmentation that waits',
      ({ leader, pending }) =>
        leader &&
        pending.some(
          ({ description, reason }) =>
            description === 'defragment etcd-a and etcd-b' &&
            reason.includes('no other voter may stop; etcd-c: its daemon does not answer'),
        ),
    );

    // With two daemons left, a stall of either ends the lease.
    const renewal = await ask(cluster, ['certs', 'renew']);
    expect(renewal.code, renewal.stderr).to.equal(0);
    expect(renewal.stderr).to.include('etcd-c does not answer');
    await cluster.until('later certificates', ({ members }) =>
      [0, 1].every((index) => members[index].certificateExpiry > held.members[index].certificateExpiry),
    );
    expect(defragmented(await history(cluster))).to.deep.equal([]);

    last.start();
    await cluster.until('smaller databases', ({ members }) =>
      members.slice(0, 2).every(({ healthy, dbSizeBytes }) => healthy && dbSizeBytes < 2 * MIB),
    );
    await cluster.until('the comparison after a restart', ({ hashCheck }) => hashCheck?.result === 'agree');
    await cluster.untilHealthy();
    expect(pids().slice(0, 2)).to.deep.equal(survivors);
  });

  it('defragments on request, after a backup and with the etcd leader last', async () => {
    await fill(cluster, () => '/churn', 4 * MIB);
    const before = (await history(cluster)).length;
    await until('a plan while etcd has a leader', async () => {
      const dryRun = await cluster.ctl('defrag', '--compact', '--dry-run', '-o', 'json');
      expect(JSON.parse(dryRun.stdout).plan.steps.at(-2)).to.match(/^move etcd's leadership away from/);
      return true;
    });
    const term = await raftTerm();
    const ran = await cluster.ctl('defrag', '--compact', '--yes');
    expect(ran.code, ran.stderr).to.equal(0);
    expect(ran.stdout).to.match(/^done: defragmenting freed \d/);
    const lines = (await history(cluster)).slice(before);
    expect(lines.join('\n')).to.match(/the backup before[^]*defragmenting/);
    // An election may hand the leadership to a member that has had its turn, which leaves nothing to move.
    const moves = lines.filter((line) => line.startsWith("moving etcd's leadership")).length;
    if (!/defragmenting[^]*moving etcd's leadership/.test(lines.join('\n')))
      expect(await raftTerm(), `etcd's leader was not last:\n${lines.join('\n')}`).to.be.above(term + moves);
    expect(defragmented(lines)).to.have.members(['etcd-a', 'etcd-b', 'etcd-c']);
    for (const host of cluster.hosts) expect((await host.client().status()).dbSizeBytes).to.be.below(2 * MIB);
  });

  it('warns as churn nears the quota, and recovers from the alarm with no operator', async () => {
    const running = pids();
    const before = (await history(cluster)).length;
    await fill(cluster, () => '/churn', 0.4 * QUOTA);
    // A member that is taking a backup reuses no pages and grows several times as fast, so the last steps are small.
    const step = { key: Buffer.from('/churn'), value: VALUE.subarray(0, MIB / 32) };
    const isWarned = async ({ warnings, members }) => {
      if (/% of its 16.8 MB quota/.test(warnings.join())) return members[0].healthy;
      for (const host of cluster.hosts) await host.client().raw.kv.put(step);
      return false;
    };
    const warned = await cluster.until('a warning', isWarned, { everyMs: 50, timeoutMs: 2 * PATIENCE_MS });
    expect(warned.summary).not.to.include('NOSPACE');
    expect(warned.members[0]).to.include({ quotaBytes: QUOTA });
    expect(warned.members[0].diskFreeBytes).to.be.within(1, warned.members[0].diskSizeBytes);

    await fill(cluster, () => '/churn');
    await writer.progress();
    const { members, warnings } = await cluster.untilHealthy();
    const lines = (await history(cluster)).slice(before);
    // A round that a slow member breaks off is begun again.
    expect([...new Set(defragmented(lines))]).to.have.members(['etcd-a', 'etcd-b', 'etcd-c']);
    expect(lines).to.include('clearing the NOSPACE alarm: there is room again');
    for (const { dbSizeBytes } of members) expect(dbSizeBytes).to.be.below(QUOTA / 4);
    expect(warnings.join()).not.to.include('quota');
    expect(pids()).to.deep.equal(running);
  });

  it('keeps the alarm and its backups while live keys fill the quota, and clears it once they go', async () => {
    const client = cluster.hosts[0].client();
    // Large values leave so much slack that round after round would win enough to clear the alarm.
    const small = VALUE.subarray(0, MIB / 16);
    const isFull = async ({ waitingFor, operation, revision }) => {
      // The leader also says so while it rests before another round, which is due if there were writes since the last.
      if (waitingFor.includes('the NOSPACE alarm stays'))
        return (await readRecord(cluster.store)).record.space.last.compactedTo === revision;
      if (!operation) await fill(cluster, () => `/registry/secrets/shop/${randomUUID()}`, Infinity, small);
      return false;
    };
    const full = await cluster.until('no room', isFull, { timeoutMs: 3 * PATIENCE_MS });
    expect(full.health).to.equal('degraded');
    expect(full.advice.join()).to.match(/delete keys.*--quota-backend-bytes/);
    await cluster.until('the warning to name the cause', ({ warnings }) =>
      /The largest resource is secrets, with [\d.]+ MB; `etcd-manager-ctl k8s top`/.test(warnings.join()),
    );
    await cluster.until('another backup', ({ backups }) => backups?.newest > (full.backups?.newest ?? ''));
    const alarms = () => until('the alarms', () => client.alarms());
    expect(await alarms()).not.to.be.empty;

    await until('the delete', () => client.raw.delete().prefix('/registry/').exec());
    await writer.verify();
    expect(await alarms()).to.be.empty;
  });
});

describe('a lone member on etcd 3.3, whose status shows neither alarms nor unused space', function () {
  needs('etcd 3.3.15');
  this.timeout(300_000);
  const create = useClusters();

  it('recovers from a full quota', async () => {
    const cluster = await (await create({ hosts: 1, version: '3.3.15', flags: FLAGS })).start();
    const writer = cluster.writer({ everyMs: 100 });
    await fill(cluster, () => '/churn');
    await cluster.until(
      'a small database',
      ({ members: [{ healthy, dbSizeBytes }] }) => healthy && dbSizeBytes < QUOTA / 4,
    );
    await writer.verify();
  });
});
