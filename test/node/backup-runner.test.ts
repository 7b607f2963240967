import { expect } from 'chai';
import { describeBackup, isGood, listBackupNames } from '../../src/archive/catalog.js';
import { BEFORE_RESTORE } from '../../src/archive/descriptions.js';
import { listDrills } from '../../src/archive/drill-log.js';
import { recordVerdict } from '../../src/archive/verdicts.js';
import { restorePrefix, writeKeys } from '../../src/api/backups/restore-prefix.js';
import { backupFactsSchema, backupsDegraded } from '../../src/cluster/backup-facts.js';
import { ManagerError } from '../../src/runtime/errors.js';
import { toJson } from '../../src/runtime/json.js';
import { needs } from '../parts/needs.js';
import { startPlainEtcd } from '../parts/plain-etcd.js';
import { startArchivist } from './runner-on-clock.js';
import { altered, failure, lineage, numbered, putMany, until, workbench } from '../archive/workbench.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;

describe('the backup runner', () => {
  needs('etcdutl');
  const bench = workbench();
  let etcd;
  const time = { nowMs: 0 };
  before(async () => (etcd = await startPlainEtcd()));
  after(() => etcd?.stop());
  beforeEach(() => (time.nowMs = Date.now()));

  const daemon = (options = {}) => startArchivist(bench, etcd.client, time, options);
  const count = async () => (await listBackupNames(bench.store)).length;

  it('backs up on the interval, silently, and touches the store only then', async () => {
    let listings = 0;
    const a = daemon({
      store: altered(bench.store, { listFolders: (prefix) => (listings++, bench.store.listFolders(prefix)) }),
    });
    await a.pass();
    const before = listings;
    await a.pass(14 * MINUTE);
    expect([await count(), listings]).to.deep.equal([1, before]);
    await a.pass(MINUTE);
    expect(await count()).to.equal(2);
    expect([a.lines, a.warnings()]).to.deep.equal([[], []]);
  });

  it('keeps the schedule when the duty moves, and backs up a new epoch at once', async () => {
    const a = daemon();
    await a.pass();
    a.duty = undefined;
    await a.pass(10 * MINUTE);
    expect(a.runner.facts()).to.be.undefined;
    await failure(a.runner.backUpNow({ kind: 'requested' }), 'unavailable', /no daemon can take a backup/);
    const b = daemon();
    await b.pass();
    expect(await count()).to.equal(1);
    b.duty.lineage = { ...lineage, epoch: 2, token: 'second' };
    await b.pass(1);
    expect(await count()).to.equal(2);
  });

  it('marks what a member backed up after it last agreed with the rest, and takes another backup', async () => {
    const a = daemon();
    a.duty.member = 'etcd-a';
    await a.pass();
    await a.pass(15 * MINUTE);
    a.duty = undefined;
    const b = daemon();
    Object.assign(b.duty, {
      member: 'etcd-b',
      distrust: { members: ['etcd-a'], sinceMs: time.nowMs - MINUTE },
    });
    await b.pass(1000);
    const backups = await Promise.all(
      (await listBackupNames(bench.store)).map((name) => describeBackup(bench.store, name)),
    );
    expect(backups.map((backup) => `${backup.sidecar.member} ${isGood(backup)}`)).to.eql([
      'etcd-a true',
      'etcd-a false',
      'etcd-b true',
    ]);
  });

  it('keeps a backup out of a lineage that the data does not continue, and says why', async () => {
    const other = await startPlainEtcd();
    bench.later(() => other.stop());
    const revision = await etcd.client.linearizableRevision();
    for (let at = 1n; at <= revision; at++) await other.client.raw.put('key').value('theirs');
    await bench.backUp(other.client, { clock: { wallMs: () => time.nowMs - 1000 } });
    await etcd.client.raw.put('key').value('ours');
    bench.later(() => etcd.client.raw.delete().key('key'));
    const a = daemon();
    await a.pass();
    expect(a.runner.facts().fork.reason).to.match(
      /the disks went back: etcd's data at revision \d+ was not that of/,
    );
    expect((await a.runner.backUpNow({ kind: 'requested' })).sidecar.lineage).to.equal(undefined);
  });

  it('takes one backup, not many, after a host with a fast clock', async () => {
    await bench.backUp(etcd.client, { clock: { wallMs: () => time.nowMs + 100 * HOUR } });
    const a = daemon();
    await a.pass();
    await a.pass(MINUTE);
    expect(await count()).to.equal(2);
  });

  it('backs off while the store refuses, prunes nothing, and hands its failures on', async () => {
    let denied = false;
    const put = (...args) =>
      denied ? Promise.reject(new ManagerError('denied', 'access denied')) : bench.store.put(...args);
    const store = altered(bench.store, { put });
    const a = daemon({ store });
    await a.pass();
    const { newest } = a.runner.facts();
    denied = true;
    for (const ms of [2 * HOUR, 999, MINUTE, MINUTE]) await a.pass(ms);
    expect(a.runner.facts()).to.deep.include({ failures: 3, newest });
    expect(a.lines).to.deep.equal(['a backup failed: access denied']);
    const told = backupFactsSchema.parse(JSON.parse(toJson(a.runner.facts())));
    a.duty = undefined;

    const [early, late] = [daemon({ store }), daemon({ store })];
    early.runner.inherit(told);
    await Promise.all([early.pass(), late.pass()]);
    late.runner.inherit(told);
    expect([early, late].map((next) => next.runner.facts().failures)).to.deep.equal([4, 3]);
    expect(late.warnings()).to.deep.equal([
      `the last 3 backups failed (access denied); the newest backup, ${newest.name}, is 2h2m old`,
    ]);
    expect(backupsDegraded(late.runner.facts(), time.nowMs)).to.be.true;

    denied = false;
    await late.pass(5 * MINUTE);
    late.runner.inherit(told);
    expect(late.warnings()).to.deep.equal([]);
  });

  it('prunes around the pins, and waits longer after errors', async () => {
    let locked = false;
    let attempts = 0;
    const remove = async (keys) =>
      locked ? (attempts++, keys.map((key) => ({ key, reason: 'locked' }))) : bench.store.delete(keys);
    const a = daemon({
      store: altered(bench.store, { delete: remove }),
    });
    for (const list of [a.duty.pinned, a.duty.pinned, [], []]) {
      await a.pass(HOUR + 1000);
      list.push(a.runner.facts().newest.name);
    }
    expect(await listBackupNames(bench.store)).to.deep.equal([
      ...a.duty.pinned,
      a.runner.facts().newest.name,
    ]);
    locked = true;
    await a.pass(HOUR + 1000);
    await a.pass(HOUR + 1000);
    expect(attempts).to.equal(1);
    expect(a.warnings()[0]).to.match(/old backups could not be removed: .*meta: locked/);
  });

  for (const by of ['name', 'revision']) {
    it(`spares the source of a prefix restore by ${by} for as long as that runs`, async () => {
      await putMany(etcd.client, ['/shop/prices']);
      const a = daemon();
      await a.pass();
      const { name, revision } = a.runner.facts().newest;
      await etcd.client.raw.delete().key('/shop/prices');
      // Retention runs between the choice of the source and its download.
      const download = async (key, call) => (await a.pass(2 * HOUR), bench.store.download(key, call));
      const tools = {
        ...bench.tools,
        store: altered(bench.store, { download }),
        live: () => etcd.client,
      };
      const outcomes = [];
      async function askLeader({ request: { target, prefixes } }) {
        const { sidecar } = await a.runner.backUpNow(BEFORE_RESTORE);
        const counts = await writeKeys(tools, { target, prefixes, keepAfter: sidecar.revision }, {});
        outcomes.push({ id: 'id', result: 'done', details: { ...counts, safetyBackup: 'safety' } });
        return 'id';
      }
      const asker = { node: { askLeader, member: { record: { operations: [], outcomes } } } };
      const request = {
        target: by === 'name' ? name : String(revision),
        prefix: Buffer.from('/shop/'),
        prefixes: [],
        keys: [],
      };
      const caller = { step() {}, send() {}, signal: new AbortController().signal };
      await a.runner.withPins((pin) => restorePrefix({ ...tools, pin }, asker, request, caller));
      expect(await etcd.client.raw.delete().key('/shop/prices')).to.include({ deleted: '1' });
      expect(await listBackupNames(bench.store)).to.include(name);
      await a.pass(2 * HOUR);
      expect(await listBackupNames(bench.store)).not.to.include(name);
    });
  }

  it('warns when the key count falls sharply', async () => {
    await putMany(etcd.client, numbered('/k/', 100));
    const a = daemon();
    await a.pass();
    await etcd.client.raw.delete().prefix('/k/');
    await a.pass(15 * MINUTE);
    expect(a.warnings()[0]).to.match(/key count fell from 100 in backup .* to 0/);
  });

  it('fails the drill of a backup with wrong data, and takes that for neither a proof nor an alarm', async () => {
    const a = daemon();
    await a.pass();
    const { name } = a.runner.facts().newest;
    const wrong = { passed: false, atMs: 1, error: 'its member differed', isWrongData: true } as const;
    await recordVerdict(bench.store, name, wrong, {});
    await failure(a.runner.drillNow(name), 'damaged', /holds wrong data: its member differed/);
    const { lastProven, drillError } = a.runner.facts();
    expect([lastProven, drillError, a.lines]).to.deep.equal([undefined, undefined, []]);
    expect(await listDrills(bench.store, {})).to.deep.equal([]);
  });

  it('drills once the cluster has settled, and replaces a backup that fails', async () => {
    const a = daemon({ drillIntervalMs: 24 * HOUR });
    await a.pass();
    const { name } = a.runner.facts().newest;
    await a.pass(9 * MINUTE);
    await a.pass(MINUTE);
    await until(() => a.runner.facts().lastProven);
    expect(a.lines).to.have.length(1);
    expect(a.runner.facts().lastProven).to.deep.equal({ name, atMs: time.nowMs });
    a.duty = undefined;
    await a.pass();

    const b = daemon({ drillIntervalMs: 24 * HOUR });
    await b.pass(1000);
    expect(b.runner.facts().lastProven.name).to.equal(name);
    bench.flipByte(name);
    await failure(b.runner.drillNow(), 'damaged', /is damaged/);
    await b.pass();
    expect(b.warnings()[0]).to.match(/the restore drill failed: backup .* is damaged/);
    expect(b.runner.facts().newest.name).to.not.equal(name);
  });
});
