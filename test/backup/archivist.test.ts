import { expect } from 'chai';
import { Archivist } from '../../src/backup/archivist.js';
import { listBackupNames } from '../../src/backup/catalog.js';
import { backupFactsSchema, backupsDegraded, backupWarnings } from '../../src/cluster/backup-facts.js';
import { ManagerError } from '../../src/runtime/errors.js';
import { toJson } from '../../src/runtime/json.js';
import { needs } from '../parts/needs.js';
import { startPlainEtcd } from '../parts/plain-etcd.js';
import { altered, failure, lineage, numbered, putMany, spec, until, workbench } from './workbench.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;

describe('the archivist', () => {
  needs('etcdutl');
  const bench = workbench();
  let etcd;
  let nowMs;
  before(async () => (etcd = await startPlainEtcd()));
  after(() => etcd?.stop());
  beforeEach(() => (nowMs = Date.now()));

  /** A daemon on the shared test clock. `pass` moves that on and waits until the daemon sleeps again. */
  function daemon(options = {}) {
    const timers = new Set();
    const lines = [];
    const say = (line) => lines.push(line);
    const archivist = new Archivist({
      ...bench.tools,
      intervalMs: 15 * MINUTE,
      drillIntervalMs: 0,
      retention: { hourlyMs: 0, dailyMs: 0 },
      clock: {
        wallMs: () => nowMs,
        monotonicMs: () => nowMs,
        after: (_ms, callback) => (timers.add(callback), () => timers.delete(callback)),
      },
      random: { fraction: Math.random },
      log: { debug() {}, info: say, warn: say, error: say },
      onChange() {},
      ...options,
    });
    const stop = new AbortController();
    const self = {
      archivist,
      lines,
      duty: { client: etcd.client, lineage, spec, etcdVersion: spec.etcdVersion, pinned: [] },
      warnings: () => backupWarnings(archivist.facts(), nowMs),
      async pass(ms = 0) {
        nowMs += ms;
        archivist.wake();
        await until(() => timers.size > 0);
      },
    };
    const running = archivist.run(() => self.duty, stop.signal);
    bench.later(() => (stop.abort(), running));
    return self;
  }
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
    expect(a.archivist.facts()).to.be.undefined;
    await failure(a.archivist.backUpNow({ kind: 'requested' }), 'unavailable', /backup duty/);
    const b = daemon();
    await b.pass();
    expect(await count()).to.equal(1);
    b.duty.lineage = { ...lineage, epoch: 2, token: 'second' };
    await b.pass(1);
    expect(await count()).to.equal(2);
  });

  it('takes one backup, not many, after a host with a fast clock', async () => {
    await bench.backUp(etcd.client, { clock: { wallMs: () => nowMs + 100 * HOUR } });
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
    const { newest } = a.archivist.facts();
    denied = true;
    for (const ms of [2 * HOUR, 999, MINUTE, MINUTE]) await a.pass(ms);
    expect(a.archivist.facts()).to.deep.include({ failures: 3, newest });
    expect(a.lines).to.deep.equal(['a backup failed: access denied']);
    const told = backupFactsSchema.parse(JSON.parse(toJson(a.archivist.facts())));
    a.duty = undefined;

    const [early, late] = [daemon({ store }), daemon({ store })];
    early.archivist.inherit(told);
    await Promise.all([early.pass(), late.pass()]);
    late.archivist.inherit(told);
    expect([early, late].map((next) => next.archivist.facts().failures)).to.deep.equal([4, 3]);
    expect(late.warnings()).to.deep.equal([
      `the last 3 backups failed (access denied); the newest backup, ${newest.name}, is 2h2m old`,
    ]);
    expect(backupsDegraded(late.archivist.facts(), nowMs)).to.be.true;

    denied = false;
    await late.pass(5 * MINUTE);
    late.archivist.inherit(told);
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
      list.push(a.archivist.facts().newest.name);
    }
    expect(await listBackupNames(bench.store)).to.deep.equal([
      ...a.duty.pinned,
      a.archivist.facts().newest.name,
    ]);
    locked = true;
    await a.pass(HOUR + 1000);
    await a.pass(HOUR + 1000);
    expect(attempts).to.equal(1);
    expect(a.warnings()[0]).to.match(/old backups could not be removed: .*meta: locked/);
  });

  it('warns when the key count falls sharply', async () => {
    await putMany(etcd.client, numbered('/k/', 100));
    const a = daemon();
    await a.pass();
    await etcd.client.raw.delete().prefix('/k/');
    await a.pass(15 * MINUTE);
    expect(a.warnings()[0]).to.match(/key count fell from 100 in backup .* to 0/);
  });

  it('drills once the cluster has settled, and replaces a backup that fails', async () => {
    const a = daemon({ drillIntervalMs: 24 * HOUR });
    await a.pass();
    const { name } = a.archivist.facts().newest;
    await a.pass(9 * MINUTE);
    await a.pass(MINUTE);
    await until(() => a.archivist.facts().lastProven);
    expect(a.lines).to.have.length(1);
    expect(a.archivist.facts().lastProven).to.deep.equal({ name, atMs: nowMs });
    a.duty = undefined;
    await a.pass();

    const b = daemon({ drillIntervalMs: 24 * HOUR });
    await b.pass(1000);
    expect(b.archivist.facts().lastProven.name).to.equal(name);
    bench.flipByte(name);
    await failure(b.archivist.drillNow(), 'damaged', /is damaged/);
    await b.pass();
    expect(b.warnings()[0]).to.match(/the restore drill failed: backup .* is damaged/);
    expect(b.archivist.facts().newest.name).to.not.equal(name);
  });
});
