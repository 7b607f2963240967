import { getEventListeners } from 'node:events';
import { rmSync } from 'node:fs';
import { expect } from 'chai';
import { listBackups } from '../../src/api/backups/list.js';
import { gapsOf } from '../../src/journal/coverage.js';
import { journalAfter, storedEpochs } from '../../src/journal/reach.js';
import { reachOf, resolveMoment } from '../../src/journal/resolve.js';
import { newBackupName } from '../../src/archive/names.js';
import { backupObjects, failure, lineage, plant, workbench } from '../archive/workbench.js';
import { planter, timeOf } from './planted.js';

describe('the gaps of a journal', () => {
  const entries = [{ kind: 'segment', first: 15n, last: 18n }];
  const gapsAfter = (...revisions) =>
    gapsOf(
      revisions.map((revision) => ({ revision })),
      entries,
    );

  it('include a first segment that is gone, until a backup is past it', () => {
    expect(gapsAfter(1n, 2n)).to.eql([{ first: 3n, last: 14n, cause: 'missing', closed: false }]);
    expect([gapsAfter(2n, 14n), gapsAfter()]).to.eql([[], []]);
  });
});

describe('resolving a moment', () => {
  const bench = workbench();
  const { segment, gap, backup } = planter(bench);
  const latest = () => resolveMoment(bench.store, { kind: 'latest' });
  const revision = (n) => resolveMoment(bench.store, { kind: 'revision', revision: BigInt(n) });
  const time = (n) => resolveMoment(bench.store, { kind: 'time', timeMs: timeOf(n) });
  let early, late, middle;

  beforeEach(async () => {
    [early, late] = [backup(10), backup(25)];
    [, , middle] = [
      await segment(11, 20),
      await segment(21, 30),
      await segment(31, 35),
      await segment(36, 40),
    ];
  });

  it("takes an upload as the latest only where nothing is the cluster's own, and warns either way", async () => {
    const [kops, upload] = [5, 200].map((n) => newBackupName(timeOf(n), { fraction: () => 0 }));
    plant(bench.file('store'), backupObjects(kops), backupObjects(upload, { kind: 'uploaded' }));
    const notes = [`the upload ${upload} came later, and is restored only by its name`];
    expect(await latest()).to.deep.include({ base: late, revision: 40n, notes });

    for (const folder of [early, late, 'journal']) rmSync(bench.file('store', folder), { recursive: true });
    expect(await latest()).to.deep.include({ base: kops, notes });

    rmSync(bench.file('store', kops), { recursive: true });
    const alone = await latest();
    expect(alone.base).to.equal(upload);
    expect(alone.notes.join()).to.include('may be far older than its name');
  });

  it('starts from the nearest backup, and takes the last revision received by a time', async () => {
    expect(await latest()).to.deep.include({
      lineage,
      base: late,
      revision: 40n,
      timeMs: timeOf(40),
      notes: [],
    });
    expect(await revision(24)).to.deep.include({ base: early, timeMs: timeOf(24), exact: true });
    expect(await revision(25)).to.deep.include({ base: late, fallbacks: [early] });
    for (const n of [10, 10.5, 20, 20.9, 21, 33.5, 40, 500]) {
      expect((await time(n)).revision, `at ${n}`).to.equal(BigInt(Math.min(40, Math.floor(n))));
    }
  });

  it('refuses what lies before or after', async () => {
    expect((await failure(time(9), 'refused', /outside/)).hint).to.include(
      'revision 10 (2026-03-01T10:00:10Z)',
    );
    expect((await failure(revision(41), 'refused', /outside/)).hint).to.include('revision 40');
  });

  it('is never older than the newest backup', async () => {
    const newest = backup(60);
    expect(await latest()).to.include({ base: newest, revision: 60n });
    const foreign = backup(7, { lineage: undefined, takenMs: timeOf(70) });
    expect(await latest()).to.include({ base: foreign, exact: false });
  });

  it('passes over the backup taken before a restore, unless the cluster went on from it', async () => {
    const safety = backup(60, { reason: { kind: 'safety', step: 'restore' } });
    expect(await latest()).to.include({ base: late, revision: 40n });
    await segment(61, 62);
    expect(await latest()).to.include({ base: safety, revision: 62n });
  });

  it('refuses a target in a gap, with the nearest moments on both sides', async () => {
    await gap(41, 50);
    await segment(51, 60);
    const open = await latest();
    expect([open.revision, open.notes.length]).to.deep.equal([40n, 1]);
    await failure(time(58), 'refused', /gap/);
    backup(55);
    for (const inside of [() => revision(45), () => revision(53), () => time(45)]) {
      expect((await failure(inside(), 'refused', /falls in a gap/)).hint).to.match(
        /revision 40 .* and revision 55 /,
      );
    }
    expect(await latest()).to.deep.include({ revision: 60n, fallbacks: [], notes: [] });
  });

  it('names a missing segment, also for latest', async () => {
    rmSync(bench.file('store', middle.key));
    await failure(latest(), 'damaged', /revisions 31 to 35 is missing/);
    await failure(revision(38), 'damaged', /revisions 31 to 35 is missing/);
    expect(await revision(30)).to.include({ base: late });
    expect(await journalAfter(bench.store, lineage, 15n)).to.deep.equal({
      reaches: { revision: 30n, timeMs: timeOf(30) },
      stranded: 40n,
    });
  });

  it('warns of a revision whose number the cluster used again after its disks went back', async () => {
    planter(bench, { ...lineage, epoch: 2, token: 'second' }).backup(45);
    const plan = await revision(35);
    expect(plan.lineage).to.deep.equal(lineage);
    expect(plan.notes.join())
      .to.include('revision 35 of epoch 1')
      .and.include('epoch 2 can be restored from');
    expect((await time(35)).notes).to.deep.equal([]);
    expect((await revision(45)).notes).to.deep.equal([]);
  });

  it('tells a recover of the epoch that the same data had before, and does not use it', async () => {
    const { plan, problems } = await reachOf(bench.store, { ...lineage, epoch: lineage.epoch + 2 });
    expect(plan).to.equal(undefined);
    expect(problems.join()).to.include(`\`restore epoch-${lineage.epoch}\` may lose less`);
    for (const other of [lineage, { ...lineage, epoch: lineage.epoch + 1, token: 'restored' }])
      expect((await reachOf(bench.store, other)).problems).to.eql([]);
  });

  it('keeps to one epoch', async () => {
    const second = { ...lineage, epoch: 2, token: 'second' };
    const restored = planter(bench, second);
    restored.backup(1000);
    await restored.segment(1001, 1005);
    expect(await latest()).to.deep.include({ lineage: second, revision: 1005n, fallbacks: [] });
    expect(await time(39)).to.deep.include({ lineage, revision: 39n });
    expect(await time(1002)).to.deep.include({ lineage: second, revision: 1002n });
    await failure(revision(500), 'refused', /outside/);
    expect((await storedEpochs(bench.store)).highestRevision).to.equal(1005n);
    expect(await journalAfter(bench.store, lineage, 40n)).to.deep.equal({
      reaches: undefined,
      stranded: undefined,
    });
  });

  it('reads many backups under one signal, with no listener left and no warning of a leak', async () => {
    for (let n = 26; n < 40; n += 1) backup(n);
    for (const read of [
      (signal) => resolveMoment(bench.store, { kind: 'latest' }, { signal }),
      (signal) => listBackups(bench.store, { signal }),
    ]) {
      const { signal } = new AbortController();
      const warnings = [];
      const note = ({ name }) => warnings.push(name);
      process.on('warning', note);
      await read(signal).finally(() => process.off('warning', note));
      expect([warnings, getEventListeners(signal, 'abort')]).to.eql([[], []]);
    }
  });
});
