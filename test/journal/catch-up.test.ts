import { expect } from 'chai';
import { fetchBackup } from '../../src/archive/fetch.js';
import { catchUpFromStore } from '../../src/journal/catch-up.js';
import { furthest, listEntries } from '../../src/journal/entries.js';
import { JournalWriter } from '../../src/journal/writer.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { silentLog as log } from '../../src/runtime/log.js';
import { FileStore } from '../../src/store/file/store.js';
import { emptyBase, lineage, until, workbench } from '../archive/workbench.js';
import { needs } from '../parts/needs.js';
import { startPlainEtcd } from '../parts/plain-etcd.js';
import { DEFAULT_ETCD as version } from '../parts/programs.js';
import { mkdirSync } from 'node:fs';

describe('a survivor that is behind the journal and differs from it', function () {
  needs('etcdutl');
  this.timeout(120_000);
  const bench = workbench();

  it('keeps what it has committed, and gives way only beyond that', async () => {
    const [stored, survivor] = await Promise.all([startPlainEtcd(), startPlainEtcd()]);
    bench.later(() => Promise.all([stored.stop(), survivor.stop()]));
    await bench.backUp(stored.client);
    const stop = new AbortController();
    const options = { store: bench.store, lineage, bases: emptyBase, intervalMs: 50, clock, log };
    const writing = new JournalWriter({ ...options, client: () => stored.client }).run(stop.signal);
    bench.later(() => (stop.abort(), writing));
    for (const key of ['shared', 'stored', 'later']) await stored.client.raw.put(key).value('1');
    for (const key of ['shared', 'own']) await survivor.client.raw.put(key).value('1');
    await until(async () => furthest(await listEntries(bench.store, lineage))?.last === 4n);

    mkdirSync(bench.file('own'));
    const store = new FileStore(bench.file('own'));
    const file = bench.file('own.db');
    const backup = await bench.backUp(survivor.client, { store });
    const { snapshot } = await fetchBackup({ ...bench.tools, ...backup, store, file });
    const caughtUp = (committedRevision: bigint) =>
      catchUpFromStore({ ...snapshot, committedRevision }, lineage, { ...bench.tools, file, version });
    expect((await caughtUp(3n)).revision).to.equal(3n);
    expect((await caughtUp(2n)).revision).to.equal(4n);
  });
});
