import { existsSync } from 'node:fs';
import { expect } from 'chai';
import fc from 'fast-check';
import { listBackupNames } from '../../src/archive/catalog.js';
import { encodeOwn } from '../../src/archive/descriptions.js';
import { backupKey, backupTimeMs, newBackupName } from '../../src/archive/names.js';
import { pruneBackups } from '../../src/archive/prune.js';
import { expiredBackups } from '../../src/archive/retention.js';
import { ManagerError } from '../../src/runtime/errors.js';
import { altered, backupObjects, failure, plant, workbench } from './workbench.js';

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
// Ahead of the clock, so that files written now count as old.
const nowMs = Math.ceil(Date.now() / DAY) * DAY + 36 * HOUR;
const ago = (ms) => newBackupName(nowMs - ms, { fraction: () => 0 });
const policy = { hourlyMs: DAY, dailyMs: 30 * DAY };
const keepNothing = { hourlyMs: 0, dailyMs: 0 };
const periodic = { kind: 'periodic' };

describe("kOps' retention rule", () => {
  it('keeps the last hour, the oldest of each hour, the oldest of each day and undated names', () => {
    const kept = [ago(1000), ago(HOUR - 1000), ago(3 * HOUR), ago(2 * DAY + HOUR), 'by-hand'];
    const expired = [ago(31 * DAY), ago(2 * DAY), ago(2.5 * HOUR)];
    expect(expiredBackups({ names: [...kept, ...expired], policy, nowMs })).to.deep.equal(expired);
  });

  it('does not let a damaged backup stand for its hour', () => {
    const names = [ago(3 * HOUR), ago(2.5 * HOUR), ago(2.25 * HOUR)];
    expect(expiredBackups({ names, unfit: new Set([names[0]]), policy, nowMs })).to.deep.equal([names[2]]);
  });

  it('leaves a backup for every day within the limit, however often it runs', () => {
    const ages = fc.uniqueArray(fc.integer({ min: 0, max: 5 * 24 * 60 }), { maxLength: 200 });
    const days = (names) => new Set(names.map((name) => Math.floor(backupTimeMs(name) / DAY)));
    fc.assert(
      fc.property(ages, (minutes) => {
        const all = minutes.map((age) => ago(age * 60_000));
        let names = all;
        for (let hours = 0; hours < 48; hours += 7) {
          const expired = expiredBackups({ names, policy, nowMs: nowMs + hours * HOUR });
          names = names.filter((name) => !expired.includes(name));
        }
        expect(days(names)).to.deep.equal(days(all));
      }),
      { seed: 4, numRuns: 50 },
    );
  });
});

describe('pruning', () => {
  const bench = workbench();
  const prune = (more = {}) =>
    pruneBackups({ store: bench.store, policy: keepNothing, pinned: () => [], nowMs, ...more });
  const put = (...groups) => plant(bench.file('store'), ...groups);
  const drilled = (name, passed) => ({
    [backupKey(name, passed ? 'passed' : 'failed')]: encodeOwn({
      passed,
      atMs: 1,
      error: 'x',
      revision: 1n,
      keyCount: 1,
    }),
  });

  it('keeps the newest good, the newest proven, pinned ones, and for a week uploaded and safety ones', async () => {
    const [proven, pinned, uploaded, safety, newestGood, bad] = [20, 10, 6, 5, 3, 2].map((days) =>
      ago(days * DAY),
    );
    const [oldProven, oldSafety, plain] = [21, 8, 4].map((days) => ago(days * DAY));
    put(
      ...[proven, pinned, newestGood, bad, oldProven, plain].map((name) => backupObjects(name, periodic)),
      ...[safety, oldSafety].map((name) => backupObjects(name, { kind: 'safety', step: 'upgrade' })),
      backupObjects(uploaded, { kind: 'uploaded' }),
      drilled(oldProven, true),
      drilled(proven, true),
      drilled(bad, false),
    );
    expect(await prune({ pinned: () => [pinned] })).to.deep.equal({
      removed: [oldProven, oldSafety, plain],
      swept: 0,
      errors: [],
    });
    expect(await listBackupNames(bench.store)).to.deep.equal([
      proven,
      pinned,
      uploaded,
      safety,
      newestGood,
      bad,
    ]);
    expect(existsSync(bench.file('store', backupKey(plain, 'data')))).to.be.false;
  });

  it('lets no upload, cut backup or unreadable one stand for its day', async () => {
    const [uploaded, cut, unreadable, sound, later] = [5, 4, 3, 2, 1].map((hours) =>
      ago(10 * DAY + hours * HOUR),
    );
    put(
      backupObjects(uploaded, { kind: 'uploaded' }),
      ...[cut, unreadable, sound, later, ago(1000)].map((name) => backupObjects(name, periodic)),
      { [backupKey(cut, 'data')]: 'da', [backupKey(unreadable, 'meta')]: '{' },
    );
    expect(await prune({ policy })).to.deep.include({ removed: [later], errors: [] });
  });

  it('removes nothing on the word of an unknown', async () => {
    const names = [ago(2 * DAY), ago(DAY)];
    put(...names.map((name) => backupObjects(name, periodic)));
    const down = () => Promise.reject(new ManagerError('unavailable', 'no answer'));
    await failure(prune({ pinned: down }), 'unavailable', /no answer/);
    await failure(prune({ store: altered(bench.store, { get: down }) }), 'unavailable', /no answer/);
    put({ [backupKey(names[0], 'sidecar')]: '{"format":3}' });
    expect((await prune()).errors[0]).to.match(/was kept: .* has format 3/);
    expect(await listBackupNames(bench.store)).to.deep.equal(names);
  });

  it('reports each object that a lock holds, and leaves its backup whole', async () => {
    const [locked, free, newest] = [ago(3 * DAY), ago(2 * DAY), ago(DAY)];
    put(...[locked, free, newest].map((name) => backupObjects(name)));
    const held = backupKey(locked, 'meta');
    const remove = async (keys) => [
      ...(await bench.store.delete(keys.filter((key) => key !== held))),
      ...(keys.includes(held) ? [{ key: held, reason: 'locked' }] : []),
    ];
    expect(await prune({ store: altered(bench.store, { delete: remove }) })).to.deep.include({
      removed: [free],
      errors: [`${held}: locked`],
    });
    expect(existsSync(bench.file('store', backupKey(locked, 'data')))).to.be.true;
  });

  it('sweeps data without a meta once it is old and a newer backup is good', async () => {
    const [abandoned, running] = [ago(3 * DAY), ago(HOUR)].map((name) => backupKey(name, 'data'));
    put({
      [abandoned]: 'x',
      [running]: 'x',
      'control/etcd-cluster-spec': '{}',
      'journal/1/a': 'x',
      '1-notes/a': 'x',
    });
    expect((await prune()).swept).to.equal(0);
    put(backupObjects(ago(1000)));
    expect((await prune()).swept).to.equal(1);
    const keys = [abandoned, running, 'control/etcd-cluster-spec', 'journal/1/a', '1-notes/a'];
    expect(keys.filter((key) => !existsSync(bench.file('store', key)))).to.deep.equal([abandoned]);
  });
});
