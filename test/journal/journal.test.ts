import { randomBytes } from 'node:crypto';
import { expect } from 'chai';
import fc from 'fast-check';
import { BackupRunner } from '../../src/node/backup-runner.js';
import { listBackupNames } from '../../src/archive/catalog.js';
import { bulkApplier } from '../../src/journal/bulk-apply.js';
import { furthest, listEntries } from '../../src/journal/entries.js';
import { readJournal } from '../../src/journal/read.js';
import { openMoment, snapshotOfMoment } from '../../src/journal/replay.js';
import { resolveMoment } from '../../src/journal/resolve.js';
import { putSealed } from '../../src/journal/segment.js';
import { JournalWriter } from '../../src/journal/writer.js';
import { getKey } from '../../src/snapshot/keys.js';
import { listLeases } from '../../src/snapshot/lease-keeper.js';
import { openSnapshot } from '../../src/snapshot/open-snapshot.js';
import { journalDegraded, journalWarnings } from '../../src/cluster/journal-facts.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { ManagerError } from '../../src/runtime/errors.js';
import { silentLog as log } from '../../src/runtime/log.js';
import { systemRandom as random } from '../../src/runtime/random.js';
import { needs } from '../parts/needs.js';
import { startPlainEtcd } from '../parts/plain-etcd.js';
import {
  altered,
  collect,
  contents,
  emptyBase,
  failure,
  lineage,
  numbered,
  overdue,
  putMany,
  spec,
  until,
  workbench,
} from '../archive/workbench.js';
import { basesOf } from '../../src/journal/bases.js';
import { forkOf, lastChangesOf } from '../../src/journal/continuity.js';
import { changesOf, sealChanges } from './planted.js';
import { putLeased, runWorkload } from './workload.js';

const SEED = Number(process.env.SEED ?? 5);

describe('the journal on a real etcd', () => {
  needs('etcdutl');
  const bench = workbench();
  const stored = async () => furthest(await listEntries(bench.store, lineage))?.last ?? 1n;
  const plan = (revision) => resolveMoment(bench.store, { kind: 'revision', revision });

  async function etcd(options = {}) {
    const started = await startPlainEtcd({ variables: { ETCD_UNSAFE_NO_FSYNC: 'true' }, ...options });
    bench.later(started.stop);
    return started;
  }

  function inBackground(run) {
    const stop = new AbortController();
    const running = run(stop.signal);
    const end = () => (stop.abort(), running);
    bench.later(end);
    return end;
  }

  function write(client, more = {}) {
    const options = { store: bench.store, lineage, bases: emptyBase, intervalMs: 50, clock, log };
    const writer = new JournalWriter({ ...options, client: () => client, ...more });
    return { writer, stop: inBackground((signal) => writer.run(signal)) };
  }

  async function flushed(client) {
    const revision = await client.linearizableRevision();
    await until(async () => (await stored()) >= revision);
    return revision;
  }

  function flakyStore() {
    const state = { down: false, puts: 0 };
    const put = async (...args) => {
      state.puts++;
      if (state.down) throw new ManagerError('unavailable', 'the store is down');
      return bench.store.put(...args);
    };
    return Object.assign(state, { store: altered(bench.store, { put }) });
  }

  it(`restores random revisions of a random history exactly (SEED=${SEED})`, async () => {
    const { client } = await etcd();
    await bench.backUp(client);
    write(client);
    write(client, { intervalMs: 130 });
    const truth = new Map();
    let noted = 1n;
    const remember = async () => {
      const head = await flushed(client);
      for (; noted <= head; noted++) truth.set(noted, await contents({ client, revision: noted }));
      return head;
    };
    const compact = async () => client.compact(await remember()).catch(() => {});
    const written = new Set([1n]);
    for (const seed of [SEED, SEED + 1]) {
      const { revisions, expiring } = await runWorkload(client, { seed, steps: 120, compact });
      for (const revision of revisions) written.add(revision);
      // It holds leases that run out after it, and that the replay must keep until their turn.
      if (seed === SEED) await bench.backUp(client);
      await until(async () => !(await listLeases(client)).some((id) => expiring.includes(String(id))));
    }
    const head = await remember();
    const expiries = [...truth.keys()].filter((revision) => !written.has(revision));
    expect(expiries, 'revisions that etcd made by itself').not.to.be.empty;
    const pick = (among, numRuns) => fc.sample(fc.noBias(among), { seed: SEED, numRuns });
    const [expiry] = pick(fc.constantFrom(...expiries), 1);
    for (const revision of new Set([...pick(fc.bigInt(2n, head), 2), expiry - 1n, expiry, head])) {
      const moment = await openMoment({ ...bench.tools, plan: await plan(revision) });
      try {
        expect(await moment.client.linearizableRevision()).to.equal(revision);
        expect(await contents(moment), `revision ${revision}`).to.deep.equal(truth.get(revision));
      } finally {
        await moment.close();
      }
    }
  });

  it('records and replays revisions that fit in no request, into a snapshot with its leases', async () => {
    const { client } = await etcd();
    await bench.backUp(client);
    const lease = await putLeased(client, '/leased', 900);
    await putMany(client, numbered(`/many/${'x'.repeat(1000)}`, 2500));
    await client.raw.delete().prefix('/many/');
    const revision = await client.linearizableRevision();
    await client.raw.put('/later').value('1');
    // It starts late, so etcd sends the backlog in fragments.
    write(client);
    await flushed(client);
    const file = bench.file('moment.db');
    const options = { ...bench.tools, plan: await plan(revision), file, version: spec.etcdVersion };
    expect(await snapshotOfMoment(options)).to.include({ revision });
    const opened = await openSnapshot(file, bench.tools);
    bench.later(opened.close);
    expect(await opened.client.hashKv(revision)).to.deep.equal(await client.hashKv(revision));
    expect(await opened.client.raw.leaseClient.leaseTimeToLive({ ID: lease })).to.include({
      grantedTTL: '900',
    });
  });

  it('notices a stray revision in the copy, even where the count comes out right', async () => {
    const { client, members } = await etcd();
    const apply = await bulkApplier(client, { url: members[0].peerUrl });
    await client.raw.put('stray').value('1');
    await failure(apply(changesOf(2, 3)), 'conflict', /at revision 3: key "k3" differs/);
    await failure(apply(changesOf(2, 9)), 'conflict', /it is at revision 3 instead/);
  });

  it('gives up on a batch that is not taken in time', async () => {
    const { client, members } = await etcd();
    const apply = await bulkApplier(client, { url: members[0].peerUrl });
    const late = overdue(60_000, () => apply(changesOf(2, 3), new AbortController().signal));
    await failure(late, 'unavailable', /no answer within 1m/);
  });

  it('rides out a store outage and an etcd restart in bounded memory, and writes nothing when idle', async () => {
    const { client, members } = await etcd({ variables: {} });
    const flaky = flakyStore();
    flaky.down = true;
    const { writer } = write(client, { store: flaky.store, backlogLimitBytes: 10_000 });
    for (let n = 0; n < 2; n++) await client.raw.put('big').value(randomBytes(20_000));
    await until(() => flaky.puts > 1);
    await runWorkload(client, { seed: SEED, steps: 30 });
    await until(() => writer.facts.lagRevisions > 20n);
    const facts = { intervalMs: 50, gaps: [], ...writer.facts };
    expect(journalWarnings(facts, Date.now() + 60_000)[0]).to.match(/behind: the store is down/);
    await members[0].kill();
    members[0].start();
    await members[0].untilServing();
    for (const { ID } of (await client.raw.leaseClient.leaseLeases()).leases) {
      await client.raw.leaseClient.leaseRevoke({ ID }).catch(() => {});
    }
    flaky.down = false;
    const last = await flushed(client);
    const [held] = await listEntries(bench.store, lineage);
    expect(held.last, 'the watch stopped at the limit').to.be.at.most(3n);
    const read = (await collect(readJournal(bench.store, lineage, { first: 2n, last }))).flat();
    expect(read).to.have.length(Number(last) - 1);
    await until(() => writer.facts.behindSinceMs === undefined && !writer.facts.lastError);
    const puts = flaky.puts;
    await new Promise((resolve) => clock.after(300, resolve));
    expect(flaky.puts).to.equal(puts);
  });

  for (const version of ['3.3.15', '3.4.23']) {
    describe(`on etcd ${version}`, () => {
      needs(`etcd ${version}`);

      it('replays to the same hash', async () => {
        const { client } = await etcd({ version });
        await bench.backUp(client);
        write(client);
        await runWorkload(client, { seed: SEED, steps: 40 });
        const revision = await flushed(client);
        const moment = await openMoment({ ...bench.tools, version, plan: await plan(revision) });
        bench.later(moment.close);
        expect(await moment.client.hashKv(revision)).to.deep.equal(await client.hashKv(revision));
      });
    });
  }

  it('leaves a gap in place of more history than etcd can send unharmed, and reads less than that', async () => {
    const { client } = await etcd();
    const bases = basesOf([await bench.backUp(client)]);
    const session = async (writes) => {
      for (const key of numbered('/large/', writes)) await client.raw.put(key).value(Buffer.alloc(100_000));
      await until(async () => (await client.status()).dbInUseBytes > writes * 100_000);
      // As after a restart, the writer begins before the backups have been listed.
      let looks = 0;
      const { stop } = write(client, {
        bases: () => (++looks > 2 ? bases : undefined),
        mostUnreadBytes: 1e6,
      });
      await flushed(client);
      await stop();
    };
    for (const writes of [5, 30, 5]) await session(writes);
    const entries = await listEntries(bench.store, lineage);
    const gaps = entries.filter(({ kind }) => kind === 'gap');
    expect(gaps.map(({ first, last }) => [first, last])).to.deep.equal([[7n, 36n]]);
    expect(furthest(entries)).to.include({ kind: 'segment', last: 41n });
  });

  it('counts the writes that went into free pages as unread too', async () => {
    const { client } = await etcd();
    const fill = async (count) => {
      for (const key of numbered('/large/', count)) await client.raw.put(key).value(Buffer.alloc(100_000));
      await until(async () => (await client.status()).dbInUseBytes > count * 100_000);
    };
    await fill(40);
    await client.raw.delete().prefix('/large/');
    await client.compact(await client.linearizableRevision());
    // Pages count as free only after later commits.
    await until(
      async () => (await client.raw.put('/small').value(''), await client.status()).dbInUseBytes < 5e5,
    );
    const bases = basesOf([await bench.backUp(client)]);
    await fill(20);
    write(client, { bases: () => bases, mostUnreadBytes: 1e6 });
    await flushed(client);
    expect((await listEntries(bench.store, lineage)).map(({ kind }) => kind)).to.deep.equal(['gap']);
  });

  describe('where a watch would make etcd load too much', () => {
    // A watch makes its own connection to the endpoint.
    const unwatchable = {
      get endpoint() {
        return expect.fail('a watch was opened');
      },
    };
    const forkWithoutWatch = (client) =>
      forkOf(altered(client, unwatchable), {
        store: bench.store,
        lineage,
        clock,
        mostUnreadBytes: 1e5,
      });
    async function fallBehind(client) {
      await client.raw.put('/large').value(Buffer.alloc(500_000));
      await until(async () => (await client.status()).dbInUseBytes > 500_000);
    }

    it("tells another history from the journal's by reading keys", async () => {
      const history = async (value, deleted) => {
        const { client } = await etcd();
        for (const key of ['/a', '/b']) await client.raw.put(key).value('');
        await client.raw.put('/c').value(value);
        await client.raw.delete().key(deleted);
        return client;
      };
      const clients = await Promise.all([history('1', '/a'), history('2', '/a'), history('1', '/b')]);
      const [own, otherPut, otherDelete] = clients;
      const { stop } = write(own);
      await flushed(own);
      await stop();
      await Promise.all(clients.map(fallBehind));
      expect(await forkWithoutWatch(own)).to.equal(undefined);
      expect(await forkWithoutWatch(otherPut)).to.include("revision 4 was not the journal's");
      expect(await forkWithoutWatch(otherDelete)).to.include("revision 5 was not the journal's");
      for (const client of [own, otherDelete]) await client.compact(4n);
      expect(await forkWithoutWatch(own)).to.equal(undefined);
      expect(await forkWithoutWatch(otherDelete)).to.include("revision 5 was not the journal's");
    });

    it('accepts a key that one revision both created and deleted', async () => {
      const { client } = await etcd();
      const key = Buffer.from('/brief');
      // etcd allows both only in nested transactions.
      const steps = [{ request_put: { key, value: key } }, { request_delete_range: { key } }];
      await client.raw.kv.txn({ success: steps.map((step) => ({ request_txn: { success: [step] } })) });
      const { stop } = write(client);
      await flushed(client);
      await stop();
      await fallBehind(client);
      expect(await forkWithoutWatch(client)).to.equal(undefined);
    });

    it('compares with a backup by its count of keys', async () => {
      const [own, other] = (await Promise.all([etcd(), etcd()])).map(({ client }) => client);
      for (const key of ['/a', '/b']) await own.raw.put(key).value('');
      for (const key of ['/a', '/a']) await other.raw.put(key).value('');
      const lastChanges = (revision) => lastChangesOf(own, revision, { clock });
      await bench.backUp(own, { largestHashedBytes: 0, lastChanges });
      await Promise.all([own, other].map(fallBehind));
      expect(await forkWithoutWatch(own)).to.equal(undefined);
      expect(await forkWithoutWatch(other)).to.include('the disks went back');
    });
  });

  it('tells another history from its own by a backup that is too large for a hash', async () => {
    const [own, other] = (await Promise.all([etcd(), etcd()])).map(({ client }) => client);
    for (const client of [own, other])
      for (const value of ['same', client === own ? 'right' : 'wrong', 'same'])
        await client.raw.put('/key').value(value);
    const lastChanges = (revision) => lastChangesOf(own, revision, { clock });
    const { sidecar } = await bench.backUp(own, { largestHashedBytes: 0, lastChanges });
    expect(sidecar.hash).to.equal(undefined);
    for (const client of [own, other]) await client.raw.put('/later').value('same');
    const stored = { store: bench.store, lineage, clock };
    expect(await forkOf(own, stored)).to.equal(undefined);
    expect(await forkOf(other, stored)).to.include('the disks went back');
  });

  describe('from an etcd that drops deletes at its compaction revision', () => {
    needs('etcd 3.4.23');

    it('resumes without loss, or records a gap', async () => {
      const { client } = await etcd({ version: '3.4.23' });
      const session = async () => {
        const { stop } = write(client);
        await flushed(client);
        await stop();
      };
      const mixed = (gone, made) =>
        client.raw.kv.txn({
          success: [
            { request_delete_range: { key: Buffer.from(gone) } },
            { request_put: { key: Buffer.from(made) } },
          ],
        });
      await putMany(client, ['a', 'b']);
      await session();
      await client.compact(2n);
      await mixed('a', 'c');
      await session();
      await mixed('b', 'd');
      await client.compact(4n);
      await session();
      const entries = await listEntries(bench.store, lineage);
      expect(entries.map(({ kind, last }) => `${kind} ${last}`)).to.deep.equal([
        'segment 2',
        'segment 3',
        'gap 4',
      ]);
    });
  });

  describe('with the backup duty', () => {
    function archivistOn(client, more = {}) {
      const retention = { hourlyMs: 86_400_000, dailyMs: 86_400_000 };
      const times = { intervalMs: 3_600_000, drillIntervalMs: 0, journalIntervalMs: 50 };
      const runner = new BackupRunner(
        {
          ...bench.tools,
          ...times,
          retention,
          clock,
          random,
          log,
          ...more,
        },
        { onChange() {} },
      );
      const duty = { client, lineage, spec, etcdVersion: spec.etcdVersion, pinned: [] };
      const stop = inBackground((signal) => runner.run(() => duty, signal));
      const reaches = (revision) => until(() => runner.journalFacts()?.restorable?.to.revision >= revision);
      return { runner, duty, stop, reaches };
    }

    it('closes a gap with a snapshot, and starts a new journal with a new epoch', async () => {
      const { client } = await etcd();
      const first = archivistOn(client);
      await first.reaches(1n);
      await client.raw.put('a').value('1');
      await first.reaches(2n);
      await first.stop();
      for (const key of 'bcd') await client.raw.put(key).value('1');
      await client.compact(5n);
      const { runner, duty, reaches } = archivistOn(client);
      await reaches(5n);
      const facts = runner.journalFacts();
      expect(facts.gaps).to.deep.equal([{ first: 3n, last: 5n, cause: 'compacted', closed: true }]);
      expect(journalDegraded(facts, Date.now())).to.equal(false);
      expect((await failure(plan(4n), 'refused', /gap/)).hint).to.match(/revision 2 .* and revision 5 /);

      duty.lineage = { ...lineage, epoch: 2, token: 'second' };
      runner.wake();
      await reaches(5n);
      await client.raw.put('e').value('1');
      await reaches(6n);
      expect(await resolveMoment(bench.store, { kind: 'latest' })).to.deep.include({
        lineage: duty.lineage,
        revision: 6n,
      });
      expect(await stored()).to.equal(5n);
    });

    it('keeps the backup that the window starts from, when retention takes the others', async () => {
      const { client } = await etcd();
      const olds = [];
      for (const daysAgo of [30, 20, 10]) {
        const then = { ...clock, wallMs: () => Date.now() - daysAgo * 86_400_000 };
        olds.push((await bench.backUp(client, { clock: then })).name);
        await client.raw.put('a').value('1');
        const { stop } = write(client, { clock: then });
        await flushed(client);
        await stop();
      }
      const lines = [];
      archivistOn(client, {
        retention: { hourlyMs: 0, dailyMs: 0 },
        journalRetentionMs: 15 * 86_400_000,
        log: { ...log, info: (line) => lines.push(line) },
      });
      await until(async () => !(await listBackupNames(bench.store)).includes(olds[0]));
      expect((await listBackupNames(bench.store)).filter((name) => olds.includes(name))).to.include(olds[1]);
      expect(await plan(2n)).to.include({ base: olds[1] });
      await until(() => lines.filter((line) => line.startsWith('retention')).length > 1);
      expect(lines).to.include(
        `retention removed 1 backup (${olds[0]}); it keeps one an hour for 0ms and one a day for 0ms`,
      );
      expect(lines.join()).to.match(/removed 1 segment of the journal, with writes up to \S+Z; it keeps 15d/);
    });

    it('passes a drill only if the replayed journal equals the cluster', async () => {
      const { client } = await etcd();
      const { runner, reaches } = archivistOn(client);
      await reaches(1n);
      await runWorkload(client, { seed: SEED, steps: 40 });
      await flushed(client);
      await client.compact(10n);
      await client.raw.put('last').value('true');
      const { modRevision } = await getKey({ client }, 'last');
      await runner.drillNow();

      const last = await flushed(client);
      const changes = (await collect(readJournal(bench.store, lineage, { first: 2n, last }))).flat();
      changes.find(({ revision }) => revision === modRevision).events[0].value = Buffer.from('false');
      await bench.store.delete(
        (await listEntries(bench.store, lineage)).filter((e) => e.last <= last).map(({ key }) => key),
      );
      await putSealed(bench.store, await sealChanges(lineage, changes));
      await failure(
        runner.drillNow(),
        'failed',
        /differs from the cluster at revision \d+: their hashes differ/,
      );
    });
  });
});
