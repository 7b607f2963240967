import { utimesSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect } from 'chai';
import { listBackups } from '../../src/api/backups/list.js';
import { DESCRIPTION_CACHE_KEY, refreshDescriptionCache } from '../../src/archive/description-cache.js';
import { newBackupKey } from '../../src/archive/encryption/keys.js';
import { signatureOf } from '../../src/archive/encryption/signature.js';
import { backupKey } from '../../src/archive/names.js';
import { recordVerdict } from '../../src/archive/verdicts.js';
import { reachOf, resolveMoment } from '../../src/journal/resolve.js';
import { silentLog } from '../../src/runtime/log.js';
import { planter } from '../journal/planted.js';
import { asMember, keyState, writerTo } from './keyed.js';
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

  describe('with a key', () => {
    const raised = (text) => text.replace('"revision": "5"', '"revision": "99"');
    let key, retired, store, names;
    beforeEach(async () => {
      [key, retired] = [await newBackupKey(), await newBackupKey()];
      store = asMember(bench.store, [key, retired], { state: keyState(key, retired) });
      names = [];
      for (let revision = 1; revision <= 20; revision++) names.push(await writerTo(store).backup(revision));
    });
    const groupsIn = async () =>
      JSON.parse(gunzipSync((await store.get(DESCRIPTION_CACHE_KEY)).body).toString()).groups;
    /** Raises one backup's revision in the cache, and gives the group the signature that `sign` makes. */
    async function alter(sign) {
      const [group] = await groupsIn();
      const texts = group.texts.map(([stamp, text]) => [stamp, raised(text)]);
      const groups = [{ texts, signature: sign(texts, group.signature) }];
      await store.put(DESCRIPTION_CACHE_KEY, gzipSync(JSON.stringify({ format: 1, groups })));
    }
    const signedBy = (signer) => (texts) => signatureOf(signer, DESCRIPTION_CACHE_KEY, texts);
    const fifth = async () => (await listBackups(store)).backups[4];

    it("signs each key's descriptions with that key, and gives the same answers", async () => {
      await writerTo(asMember(bench.store, [retired])).backup(0);
      const before = await answers(store);
      await refresh(store);
      expect(await answers(store)).to.deep.equal(before);
      const shapes = (await groupsIn()).map(({ texts, signature }) => [signature?.signer, texts.length]);
      expect(shapes).to.deep.equal([
        [key.signer, 19],
        [retired.signer, 1],
        [undefined, 0],
      ]);
    });

    it('can neither change what a signed description says, nor make its backup unreadable', async () => {
      await refresh(store);
      const before = await answers(store);
      for (const sign of [(_texts, earlier) => earlier, () => undefined]) {
        await alter(sign);
        expect(await answers(store)).to.deep.equal(before);
        await store.delete([DESCRIPTION_CACHE_KEY]);
        await refresh(store);
      }
    });

    it("lets no other key speak for the cluster's", async () => {
      for (const other of [retired, await newBackupKey()]) {
        await store.delete([DESCRIPTION_CACHE_KEY]);
        await refresh(store);
        await alter(signedBy(other));
        expect((await fifth()).keyId).to.equal(other.id);
        await writerTo(store).backup(20);
        await refresh(store);
        const plan = await resolveMoment(store, { kind: 'latest' });
        expect(plan).to.deep.include({ revision: 20n, signers: [key.id] });
      }
    });

    it('never signs a description that was changed, in its folder or in the cache', async () => {
      const sidecar = backupKey(names[4], 'sidecar');
      await refresh(store);
      await alter(() => undefined);
      await writerTo(store).backup(21);
      await refresh(store);
      expect(await fifth()).to.include({ state: 'good', revision: 5n });
      await store.put(sidecar, raised((await store.get(sidecar)).body.toString()));
      await refresh(store);
      expect((await fifth()).state).to.equal('unreadable');
    });
  });
});
