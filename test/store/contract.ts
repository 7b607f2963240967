import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import { explain } from '../../src/runtime/errors.js';

/** Asserts that the work fails with this code, and with a message and hint that hold each of the texts. */
export async function fails(work, code, ...texts) {
  const error = await work.then(
    () => expect.fail(`expected a failure with the code ${code}`),
    (thrown) => thrown,
  );
  expect(error.code, explain(error)).to.equal(code);
  for (const text of texts) expect(explain(error)).to.include(text);
}

export async function keysOf(store, prefix = '', options = {}) {
  const keys = [];
  for await (const { key } of store.list(prefix, options)) keys.push(key);
  return keys;
}

export async function* chunksOf(content, chunkBytes = 700_001) {
  for (let at = 0; at < content.length; at += chunkBytes) yield content.subarray(at, at + chunkBytes);
}

export const MIB = 1024 * 1024;

/** What every store must do. `open` gives an empty one. */
export function keepsTheContract(open) {
  describe('the contract', () => {
    let store;
    beforeEach(async () => (store = await open()));
    afterEach(() => store.close());
    const text = async (key) => (await store.get(key))?.body.toString();

    it('reads back what was put, and tells empty from absent', async () => {
      const key = 'control/2026-01-01T00:00:00Z a+b%20&é';
      const version = await store.put(key, 'one');
      await store.put('empty', '');
      expect(await store.get(key)).to.deep.equal({ body: Buffer.from('one'), version });
      expect(await keysOf(store)).to.deep.equal([key, 'empty']);
      expect(await text('empty')).to.equal('');
      expect(await store.get('control/other')).to.equal(undefined);
      await fails(store.download('control/other'), 'not-found', 'control/other');
    });

    it('writes only if the condition holds', async () => {
      await store.checkConditionalWrites();
      const first = await store.put('a/record', '1', { condition: { ifAbsent: true } });
      await fails(store.put('a/record', 'x', { condition: { ifAbsent: true } }), 'conflict');
      const second = await store.put('a/record', '2', { condition: { ifVersion: first } });
      await fails(store.put('a/record', 'x', { condition: { ifVersion: first } }), 'conflict');
      expect(await text('a/record')).to.equal('2');
      await store.delete(['a/record']);
      await fails(store.put('a/record', 'x', { condition: { ifVersion: second } }), 'conflict');
      expect(await text('a/record')).to.equal(undefined);
      expect(await store.listFolders('')).not.to.include('a');
    });

    it('lets exactly one of several racing writers win', async () => {
      let condition = { ifAbsent: true };
      for (const round of ['create', 'swap']) {
        const bodies = [...'abcdef'].map((writer) => `${round} ${writer}`);
        const results = await Promise.all(
          bodies.map((body) =>
            store.put('record', body, { condition }).then(
              () => body,
              ({ code }) => code,
            ),
          ),
        );
        expect(results.filter((result) => result !== 'conflict')).to.deep.equal([await text('record')]);
        condition = { ifVersion: (await store.get('record')).version };
      }
    });

    for (const sizeBytes of [0, 8 * MIB, 17 * MIB + 1]) {
      it(`streams ${sizeBytes} bytes in and out`, async () => {
        const content = randomBytes(sizeBytes);
        await store.upload('backup/data', chunksOf(content));
        const download = await store.download('backup/data');
        expect(download.sizeBytes).to.equal(sizeBytes);
        expect((await buffer(download.body)).equals(content)).to.equal(true);
      });
    }

    it('passes on the error of a body that breaks off, and keeps nothing of it', async () => {
      for (const sizeBytes of [10, 9 * MIB]) {
        async function* body() {
          yield Buffer.alloc(sizeBytes);
          throw Object.assign(new Error('cut short'), { code: 'ECUT' });
        }
        await fails(store.upload('backup/data', body()), 'ECUT');
      }
      expect(await keysOf(store)).to.deep.equal([]);
      expect(await store.listFolders('')).to.deep.equal([]);
    });

    it('lists in key order, by prefix and after a key', async () => {
      const keys = ['a-b/x', 'a.txt', 'a/b/c', 'a/d', 'ab', 'b/e'];
      await Promise.all(keys.map((key) => store.put(key, key)));
      expect(await keysOf(store)).to.deep.equal(keys);
      expect(await keysOf(store, 'a')).to.deep.equal(keys.slice(0, 5));
      expect(await keysOf(store, 'a/')).to.deep.equal(['a/b/c', 'a/d']);
      expect(await keysOf(store, '', { after: 'a/b/c' })).to.deep.equal(['a/d', 'ab', 'b/e']);
      expect(await keysOf(store, 'none/')).to.deep.equal([]);
      expect(await store.listFolders('')).to.deep.equal(['a', 'a-b', 'b']);
      expect(await store.listFolders('a/')).to.deep.equal(['b']);
      const { value } = await store.list('b/').next();
      expect(value.sizeBytes).to.equal(3);
      expect(value.modifiedMs).to.be.closeTo(Date.now(), 120_000);
    });

    it('deletes just the keys named, and takes a missing one as done', async () => {
      await Promise.all(['a/1', 'a/10', 'a/2', 'a/3', 'b/1'].map((key) => store.put(key, key)));
      expect(await store.delete(['a/1', 'a/3', 'b/1', 'c/missing'])).to.deep.equal([]);
      expect(await keysOf(store)).to.deep.equal(['a/10', 'a/2']);
      expect(await store.listFolders('')).to.deep.equal(['a']);
    });

    it('refuses keys that lead out of the store', async () => {
      for (const key of ['../x', 'a/../../x', '/x', 'a//b', '', '.', 'a\0b', 'x'.repeat(2000)]) {
        await fails(store.get(key), 'usage');
        await fails(store.put(key, 'x'), 'usage');
        await fails(store.upload(key, chunksOf(Buffer.from('x'))), 'usage');
        await fails(store.download(key), 'usage');
        await fails(store.delete([key]), 'usage');
      }
      await fails(keysOf(store, '../'), 'usage');
      await fails(store.listFolders('../'), 'usage');
    });

    it('does nothing once cancelled', async () => {
      const signal = AbortSignal.abort();
      await fails(store.put('a', 'x', { signal }), 'unavailable', 'cancelled');
      await fails(store.get('a', { signal }), 'unavailable', 'cancelled');
      expect(await keysOf(store)).to.deep.equal([]);
    });
  });
}
