import { expect } from 'chai';
import { StoreReader } from '../../src/leader/store-reader.js';
import { SteppedClock } from '../election/stepped-clock.js';
import { MemoryStore } from '../store/memory-store.js';

describe('reading a store that hangs', () => {
  it('waits for it once, then only for a moment, and sees at once that it is back', async () => {
    const clock = new SteppedClock();
    let hangs = true;
    const store = new Proxy(new MemoryStore(), {
      get: (target, name) => {
        const member = target[name];
        if (typeof member !== 'function') return member;
        if (!hangs) return member.bind(target);
        const never = new Promise(() => {});
        return () => Object.assign(never, { [Symbol.asyncIterator]: () => ({ next: () => never }) });
      },
    });
    const reader = new StoreReader({ store, clock, verifyCommand: () => undefined });
    const answerAfter = async (ms: number) => {
      let answer;
      void reader.read().then(({ record }) => (answer = record.is));
      await clock.pass(ms);
      return answer;
    };
    expect([await answerAfter(2500), await answerAfter(250)]).to.eql(['unknown', 'unknown']);
    hangs = false;
    expect(await answerAfter(1)).to.equal('no');
  });
});
