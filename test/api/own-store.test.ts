import { requireOwnStore } from '../../src/api/own-store.js';
import { failure } from '../archive/workbench.js';

const OURS = { store: { reachable: true, owner: 'this' } };
const THEIRS = { store: { reachable: true, owner: 'other' }, waitingFor: 'it belongs to a living cluster' };
const UNREAD = { store: { reachable: false, owner: 'unknown' }, waitingFor: 'the store is unreachable' };

/** The daemon gives these answers in turn, and then repeats the last. */
function ask(...answers) {
  let nowMs = 0;
  const clock = {
    monotonicMs: () => nowMs,
    wallMs: () => nowMs,
    after(delayMs, callback) {
      nowMs += delayMs;
      const timer = setImmediate(callback);
      return () => clearImmediate(timer);
    },
  };
  const next = () => (answers.length > 1 ? answers.shift() : answers[0]);
  return requireOwnStore(async () => ({ advice: [], ...next() }), clock);
}

describe('a write that the cluster of the store would obey', () => {
  it('goes ahead in its own store, once the other cluster has died, or where the daemon knows nothing', async () => {
    for (const answers of [[OURS], [THEIRS, UNREAD, OURS], [UNREAD]]) await ask(...answers);
  });

  it("is refused in a living cluster's store, even if a later read of the store fails", async () => {
    for (const answers of [[THEIRS], [THEIRS, UNREAD, THEIRS], [THEIRS, UNREAD]])
      await failure(ask(...answers), 'refused', /belongs to a living cluster/);
  });
});
