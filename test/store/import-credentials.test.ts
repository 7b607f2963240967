import { generateKeyPairSync } from 'node:crypto';
import { expect } from 'chai';
import { seal, unseal } from '../../src/pki/sealing.js';
import { readCredentials, writeCredentials } from '../../src/store/import-credentials.js';
import { MemoryStore } from './memory-store.js';

const newKey = () => generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey;

describe("the TLS files of an import's source", () => {
  it('have a key that opens only with the same CA, in the same place', async () => {
    const [store, caKey] = [new MemoryStore(), newKey()];
    await writeCredentials(store, 'here', { ca: 'ca', cert: 'cert', key: seal('secret', caKey, 'here') });
    const { key, isSealed } = await readCredentials(store, 'here');
    expect([isSealed, unseal(key, caKey, 'here')]).to.eql([true, 'secret']);
    expect([unseal(key, newKey(), 'here'), unseal(key, caKey, 'there')]).to.eql([undefined, undefined]);
  });

  it('are still read in format 1', async () => {
    const store = new MemoryStore();
    await store.put('old', '{"format":1,"ca":"ca","cert":"cert","key":"clear"}');
    expect(await readCredentials(store, 'old')).to.eql({
      ca: 'ca',
      cert: 'cert',
      key: 'clear',
      isSealed: false,
    });
  });
});
