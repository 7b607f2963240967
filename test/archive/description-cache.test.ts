import { utimesSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect } from 'chai';
import { listBackups } from '../../src/api/backups/list.js';
import { DESCRIPTION_CACHE_KEY, refreshDescriptionCache } from '../../src/archive/description-cache.js';
import { backupKey } from '../../src/archive/names.js';
import { recordVerdict } from '../../src/archive/verdicts.js';
import { reachOf, resolveMoment } from '../../src/journal/resolve.js';
import { createKeyFile, readKeyring } from '../../src/options/key-files.js';
import { silentLog } from '../../src/runtime/log.js';
import { planter } from '../journal/planted.js';
import { asMember, writerTo } from './keyed.js';
import { altered, lineage, plant, workbench } from './workbench.js';

describe("the cache of backups' descriptions", () => {
  const bench = workbench();
  const refresh = (store = bench.store) => refreshDescriptionCache(store, silentLog, {});
  const plantBackups = (count) => Array.from({ length: count }, (_, n) => planter(bench).backup(n + 1));
  const answers = async (store) => ({
    latest: await resolveMoment(store, { kind: 'latest' }),
    early: await resolveMoment(store, { kind: 'revision', revision: 3n }),
    reach: await reachOf(store, lineage),
    list: await listBackups(store),
  });
  async function keysRead(work) {
    const keys = [];
    await work(altered(bench.store, { get: (key) => (keys.push(key), bench.store.get(key)) }));
    return keys;
  }

  it('gives the same plans and list, from a read of itself and of the newest backup', async () => {
    const names = plantBackups(100);
    await planter(bench).segment(1, 120);
    const before = await answers(bench.store);
    await refresh();
    expect(await answers(bench.store)).to.deep.equal(before);
    const expected = [DESCRIPTION_CACHE_KEY, backupKey(names[99], 'meta'), backupKey(names[99], 'sidecar')];
    expect(await keysRead((store) => resolveMoment(store, { kind: 'latest' }))).to.deep.equal(expected);
    expect(await keysRead((store) => reachOf(store, lineage))).to.deep.equal(expected);
    expect(await keysRead(listBackups)).to.deep.equal(expected);
  });

  it('is brought up to date by reading only what it lacks', async () => {
    const names = plantBackups(30);
    await refresh();
    planter(bench).backup(31);
    const expected = [DESCRIPTION_CACHE_KEY, backupKey(names[29], 'meta'), backupKey(names[29], 'sidecar')];
    expect(await keysRead(refresh)).to.deep.equal(expected);
    expect(await keysRead(refresh)).to.deep.equal([DESCRIPTION_CACHE_KEY]);
  });

  it('hides no backup that was deleted, condemned or changed since', async () => {
    const names = plantBackups(30);
    await refresh();
    await bench.store.delete([backupKey(names[29], 'meta'), backupKey(names[28], 'meta')]);
    await recordVerdict(bench.store, names[27], { passed: false, atMs: 0, error: 'a bad page' }, {});
    const key = backupKey(names[26], 'sidecar');
    plant(bench.file('store'), { [key]: 'x'.repeat((await bench.store.get(key)).body.length) });
    utimesSync(bench.file('store', key), 1, 1);
    const plan = await resolveMoment(bench.store, { kind: 'latest' });
    expect(plan.base).to.equal(names[25]);
    expect(plan.notes.join()).to.include(`backup ${names[26]} is unreadable`);
  });

  it('is passed over and written again if it is damaged', async () => {
    plantBackups(30);
    const before = await answers(bench.store);
    await bench.store.put(DESCRIPTION_CACHE_KEY, 'not gzip');
    expect(await answers(bench.store)).to.deep.equal(before);
    await refresh();
    expect(await keysRead(listBackups)).to.have.length(3);
  });

  it('can neither change what a signed description says, nor make its backup unreadable', async () => {
    await createKeyFile(bench.file('key'));
    const store = asMember(bench.store, (await readKeyring([bench.file('key')], [])).keys);
    const names = [];
    for (let revision = 1; revision <= 20; revision++) names.push(await writerTo(store).backup(revision));
    await refresh(store);
    const text = gunzipSync((await store.get(DESCRIPTION_CACHE_KEY)).body).toString();
    await store.put(
      DESCRIPTION_CACHE_KEY,
      gzipSync(text.replace('\\"revision\\": \\"5\\"', '\\"revision\\": \\"99\\"')),
    );
    const plan = await resolveMoment(store, { kind: 'latest' });
    expect(plan).to.include({ base: names[19], revision: 20n });
    expect(plan.notes).to.be.empty;
    expect((await resolveMoment(store, { kind: 'revision', revision: 5n })).base).to.equal(names[4]);
  });
});
