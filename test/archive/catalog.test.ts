import path from 'node:path';
import { expect } from 'chai';
import { describeBackup, listBackupNames, newestBackup } from '../../src/archive/catalog.js';
import { BEFORE_RESTORE, encodeOwn, parseMeta } from '../../src/archive/descriptions.js';
import { backupKey, backupTimeMs, newBackupName } from '../../src/archive/names.js';
import { resolveMoment } from '../../src/journal/resolve.js';
import { StoreReader } from '../../src/leader/store-reader.js';
import { systemClock } from '../../src/runtime/clock.js';
import { FileStore } from '../../src/store/file/store.js';
import { newBackupKey } from '../../src/archive/encryption/keys.js';
import { asMember, writerTo } from './keyed.js';
import { altered, backupObjects, failure, KOPS_FIXTURES, KOPS_NAMES, plant, workbench } from './workbench.js';

const at = (hour) => `2026-03-01T0${hour}:00:00Z-000001`;

describe('the backup catalog', () => {
  const bench = workbench();

  it("makes kOps' names, which sort by time within a second", () => {
    const nowMs = Date.parse('2026-03-01T10:15:00.042Z');
    const name = newBackupName(nowMs, { fraction: () => 0.9999 });
    expect(name).to.equal('2026-03-01T10:15:00Z-042999');
    expect(newBackupName(nowMs + 1, { fraction: () => 0 }) > name).to.be.true;
    expect(backupTimeMs(name)).to.equal(nowMs - 42);
  });

  it('refuses a name that is not one path segment, and reports a mistyped one', async () => {
    for (const name of ['../x', '..', '', 'a/b', 'a\nb', 'control', 'journal', 'x'.repeat(300)]) {
      await failure(describeBackup(bench.store, name), 'usage', /is not a backup name/);
    }
    await failure(describeBackup(bench.store, at(1)), 'not-found', /there is no backup/);
  });

  it('reads the backups that kOps wrote', async () => {
    const store = new FileStore(path.join(KOPS_FIXTURES, 'store'));
    expect(await listBackupNames(store)).to.deep.equal(KOPS_NAMES);
    expect(await newestBackup(store)).to.deep.include({
      name: KOPS_NAMES[1],
      etcdVersion: '3.4.23',
      spec: { memberCount: 3, etcdVersion: '3.4.23' },
      sizeBytes: 16330,
      sidecar: undefined,
    });
    const snakeCase = '{"etcd_version":"3.3.10","timestamp":7,"cluster_spec":{"member_count":"3"}}';
    expect(parseMeta(snakeCase, 'meta')).to.deep.equal({
      etcdVersion: '3.3.10',
      takenMs: 7000,
      spec: { memberCount: 3, etcdVersion: '' },
    });
  });

  it('lists only folders with a meta, without reading an object or entering the journal', async () => {
    const others = {
      [backupKey(at(2), 'data')]: 'cut',
      'journal/1/a': 'x',
      'control/etcd-cluster-spec': '{}',
    };
    plant(bench.file('store'), backupObjects(at(1)), backupObjects('just-in-case'), others);
    const prefixes = [];
    const list = (prefix) => (prefixes.push(prefix), bench.store.list(prefix));
    const store = altered(bench.store, { list, get: () => expect.fail('an object was read') });
    expect(await listBackupNames(store)).to.deep.equal([at(1), 'just-in-case']);
    expect(prefixes).to.deep.equal(['2', 'just-in-case/']);
  });

  it('never takes as the latest a damaged backup, or one from before a restore', async () => {
    plant(
      bench.file('store'),
      backupObjects(at(1), { kind: 'periodic' }),
      backupObjects(at(2), { kind: 'safety', step: 'upgrade' }),
      backupObjects(at(3), BEFORE_RESTORE),
      backupObjects(at(4), { kind: 'periodic' }),
      { [backupKey(at(4), 'failed')]: encodeOwn({ passed: false, atMs: 1, error: 'flipped' }) },
      backupObjects(at(5), { kind: 'periodic' }),
      { [backupKey(at(5), 'data')]: 'cut' },
    );
    expect((await newestBackup(bench.store)).name).to.equal(at(2));
  });

  it("takes an upload as the latest only where no good backup is the cluster's own", async () => {
    const reader = new StoreReader({ store: bench.store, clock: systemClock });
    const latest = async () => [
      (await resolveMoment(bench.store, { kind: 'latest' })).base,
      (await reader.read()).newestBackup.value,
    ];
    plant(bench.file('store'), ...[2, 3].map((hour) => backupObjects(at(hour), { kind: 'uploaded' })));
    expect(await latest()).to.deep.equal([at(3), at(3)]);
    plant(bench.file('store'), backupObjects(at(1), { kind: 'periodic' }));
    expect(await latest()).to.deep.equal([at(1), at(1)]);
  });

  it('names no plain backup to new hosts where the store has an encrypted one', async () => {
    const name = await writerTo(asMember(bench.store, [await newBackupKey()])).backup(5);
    await writerTo(bench.store).backup(9);
    const reader = new StoreReader({ store: bench.store, clock: systemClock });
    expect((await reader.read()).newestBackup.value).to.equal(name);
  });

  it('does not pass over a backup from a newer release to pick older data', async () => {
    plant(bench.file('store'), backupObjects(at(1)), backupObjects(at(2)), {
      [backupKey(at(2), 'sidecar')]: '{"format":3}',
    });
    await failure(newestBackup(bench.store), 'damaged', /has format 3/);
  });
});
