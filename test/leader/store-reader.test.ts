import { expect } from 'chai';
import { valueOf } from '../../src/cluster/known.js';
import { StoreReader } from '../../src/leader/store-reader.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { RECORD_KEY } from '../../src/store/record-object.js';
import { threeVoters } from '../cluster/story.js';
import { MemoryStore } from '../store/memory-store.js';

describe('a stored record that cannot be read', () => {
  const own = { ...threeVoters().record, signingKey: 'key' };
  async function read(text: string, copy) {
    const store = new MemoryStore();
    const version = await store.put(RECORD_KEY, text);
    const reader = new StoreReader({ store, clock, level: 2, soundCopy: () => copy } as never);
    return { version, found: (await reader.read()).record };
  }

  it('counts as an unsigned one, which a quorum writes again', async () => {
    for (const text of ['', '{"format": 2, "writerLevel": 2, "clusterU', '{"format": 2}', '<html>']) {
      const { version, found } = await read(text, own);
      expect(valueOf(found)).to.include({ record: own, version });
      expect(valueOf(found).isSignedWith('key')).to.equal(false);
    }
  });

  it('is left alone if a newer release may have written it, or there is no copy to replace it with', async () => {
    for (const text of ['{"format": 3, "clusterU', '{"format": 3}', '{"format": 2, "writerLevel": 3}'])
      expect((await read(text, own)).found.is, text).to.equal('unknown');
    expect((await read('{', undefined)).found)
      .to.have.property('reason')
      .that.includes('delete it');
  });
});
