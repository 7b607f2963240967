import { readFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { fetchBackup } from '../../src/archive/fetch.js';
import { basesOf } from '../../src/journal/bases.js';
import { readBackups } from '../../src/journal/contents.js';
import { catchUpFromStore } from '../../src/journal/catch-up.js';
import { furthest, listEntries } from '../../src/journal/entries.js';
import { resolveMoment } from '../../src/journal/resolve.js';
import { planRetention } from '../../src/journal/upkeep.js';
import { JournalWriter } from '../../src/journal/writer.js';
import { parseBoltHeader } from '../../src/snapshot/bolt-file.js';
import { authOfMember } from '../../src/snapshot/read-auth.js';
import { Schedule } from '../../src/archive/schedule.js';
import { DataOrders } from '../../src/kops/data-orders.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { silentLog as log } from '../../src/runtime/log.js';
import { FileStore } from '../../src/store/file/store.js';
import { addUser, rootTls, switchAuthOn } from '../parts/etcd-auth.js';
import { needs } from '../parts/needs.js';
import { startPlainEtcd } from '../parts/plain-etcd.js';
import { planter, timeOf } from '../journal/planted.js';
import { putLeased } from '../journal/workload.js';
import { emptyBase, failure, lineage, numbered, plant, putMany, until, workbench } from './workbench.js';

const state = (enabled, revision) => ({ enabled, revision, users: [], userCount: 0, roleCount: 0 });
const [OFF, ON, LATER] = [state(false, 1n), state(true, 3n), state(true, 4n)];

describe("etcd's auth in a planted history", () => {
  const bench = workbench();
  const { segment, backup } = planter(bench);

  it('comes from the backup that stood at the time, though no key changed', async () => {
    const before = backup(10, { auth: ON });
    const after = backup(10, { auth: LATER, takenMs: timeOf(50) });
    const at = async (n) => (await resolveMoment(bench.store, { kind: 'time', timeMs: timeOf(n) })).base;
    expect([await at(49), await at(50), await at(60)]).to.eql([before, after, after]);
  });

  it('never falls back on a backup with other users, and names a change that the moment may lack', async () => {
    const [off, on, same] = [backup(10, { auth: OFF }), backup(20, { auth: ON }), backup(25, { auth: ON })];
    await segment(11, 30);
    const plan = (revision) => resolveMoment(bench.store, { kind: 'revision', revision });
    expect(await plan(26n)).to.deep.include({ base: same, fallbacks: [on], notes: [] });
    expect((await plan(19n)).notes.join()).to.include(`changed between backups ${off} and ${on}`);
  });

  it('keeps the first backup after each change for as long as the journal reaches back', async () => {
    const [first, , on, , later] = [OFF, OFF, ON, ON, LATER].map((auth, n) => backup(10 + n, { auth }));
    await segment(11, 30);
    const bases = basesOf(await readBackups(bench.store));
    const window = { current: lineage, sinceMs: 0, inUse: new Set<string>() };
    const { pinned } = planRetention(bases, await listEntries(bench.store, lineage), window);
    expect(pinned).to.have.members([first, on, later]);
  });

  it('starts ten backups in a row, and then one a minute', () => {
    let nowMs = timeOf(0);
    const schedule = new Schedule({ intervalMs: 0, clock: { wallMs: () => nowMs } } as never);
    const claims = (count) => Array.from({ length: count }, () => schedule.claimAuthBackup(ON));
    expect(schedule.claimAuthBackup(OFF)).to.equal(false);
    expect(claims(20).filter(Boolean)).to.have.length(10);
    nowMs += 60_000;
    expect(claims(2)).to.eql([true, false]);
  });
});

for (const version of ['3.3.15', '3.4.23', '3.5.30']) {
  describe(`auth on etcd ${version}`, () => {
    needs(`etcd ${version}`, 'etcdutl');
    const bench = workbench();
    let client, dataDir, readAuth;

    beforeEach(async () => {
      const etcd = await startPlainEtcd({ version, tls: (await rootTls(bench.file('tls'))).files });
      bench.later(etcd.stop);
      ({ client } = etcd);
      ({ dataDir } = etcd.members[0]);
      readAuth = () => authOfMember(dataDir);
    });

    it('is read from the database of a member that is being written to', async () => {
      await switchAuthOn(client);
      const wanted = await readAuth();
      expect(wanted).to.deep.include({ enabled: true, users: ['root'] });
      let isWriting = true;
      const writing = (async () => {
        for (let round = 0; round < 40; round++) {
          await putMany(client, numbered('/churn/', 256), 'x'.repeat(500));
          await client.compact(BigInt((await client.raw.delete().prefix('/churn/')).header.revision));
        }
      })().finally(() => (isWriting = false));
      while (isWriting) expect(await readAuth()).to.eql(wanted);
      await writing;
    });

    it('is not read as off from a root page that holds something else', async () => {
      await switchAuthOn(client);
      const copy = bench.file('reused-root');
      const bytes = readFileSync(path.join(dataDir, 'member/snap/db'));
      const { pageBytes } = parseBoltHeader(bytes);
      for (const at of [0, pageBytes])
        bytes.writeUInt16LE(0, parseBoltHeader(bytes.subarray(at)).rootPage * pageBytes + 10);
      plant(copy, { 'member/snap/db': bytes });
      await failure(authOfMember(copy), 'unavailable', /users and roles could not be read/);
    });

    it('is not recorded for a backup during which it changed', async () => {
      const changing = async () => {
        const auth = await readAuth();
        if (!auth.enabled) await switchAuthOn(client);
        return auth;
      };
      expect((await bench.backUp(client, { readAuth: changing })).sidecar).not.to.have.property('auth');
    });

    it("is not dropped by a Go leader's restore", async () => {
      await switchAuthOn(client);
      const { name: backupName } = await bench.backUp(client);
      const member = () => ({ membership: { quarantined: true } });
      const orders = new DataOrders({ ...bench.tools, client: () => client, member, log });
      await failure(orders.restore({ backupName } as never), 'refused', /has etcd's auth on/);
    });

    it("is the later of the survivor's and the store's after a recover", async () => {
      const survivor = async (name) => {
        const store = new FileStore(bench.file('tls'));
        const file = bench.file(name);
        const { snapshot } = await fetchBackup({
          ...bench.tools,
          ...(await bench.backUp(client, { store })),
          store,
          file,
        });
        return () =>
          catchUpFromStore({ ...snapshot, committedRevision: snapshot.revision }, lineage, {
            ...bench.tools,
            file,
            version,
          });
      };
      await bench.backUp(client, { readAuth });
      const stop = new AbortController();
      const options = { store: bench.store, lineage, bases: emptyBase, intervalMs: 50, clock, log };
      const writing = new JournalWriter({ ...options, client: () => client }).run(stop.signal);
      bench.later(() => (stop.abort(), writing));
      await client.raw.put('first').value('1');
      await switchAuthOn(client);
      const behindInKeys = await survivor('one.db');
      await putLeased(client, 'second', 900);
      await until(async () => furthest(await listEntries(bench.store, lineage))?.last === 3n);
      const one = await behindInKeys();
      expect([one.revision, one.auth.enabled]).to.eql([3n, true]);

      const behindInUsers = await survivor('two.db');
      await addUser(client, 'app');
      await until(async () => (await bench.backUp(client, { readAuth })).sidecar.auth);
      expect((await behindInUsers()).auth.users).to.eql(['app', 'root']);
    });
  });
}
