import { getEventListeners, once } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect } from 'chai';
import { withDeadline } from '../../src/runtime/deadline.js';

describe('work under a deadline', () => {
  const hang = (signal) => once(new EventTarget(), 'never', { signal });

  it("ends at the limit, also after a garbage collection, and leaves nothing on the caller's signal", async () => {
    setFlagsFromString('--expose-gc');
    const { signal } = new AbortController();
    const ended = withDeadline(200, signal, hang).catch((error) => error.message);
    await nextTurn();
    runInNewContext('gc')();
    expect(await ended).to.equal('no answer within 200ms');
    expect(getEventListeners(signal, 'abort')).to.deep.equal([]);
  });

  it("ends with the caller's reason", async () => {
    const caller = new AbortController();
    const ended = withDeadline(60_000, caller.signal, hang).catch((error) => error);
    caller.abort('stopping');
    expect(await ended).to.equal('stopping');
  });
});
