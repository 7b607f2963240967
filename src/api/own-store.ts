import { BEAT_MS, SILENCE_MS } from '../cluster/ownership.js';
import type { ClusterStatus } from '../generated/etcdmanager/v1/status.js';
import { sleep, type Clock } from '../runtime/clock.js';
import { refused } from '../runtime/errors.js';

const LOOK_MS = 500;

/** Refuses while the daemon says that its store is another living cluster's, which would obey what is written there. */
export async function requireOwnStore(status: () => Promise<ClusterStatus>, clock: Clock): Promise<void> {
  // A cluster that has just died still counts as living for a while.
  for (const untilMs = clock.monotonicMs() + SILENCE_MS + BEAT_MS; ; await sleep(clock, LOOK_MS)) {
    const { store, waitingFor, advice } = await status();
    if (!store?.reachable || store.owner === 'this' || store.owner === '') return;
    if (store.owner === 'disputed' || clock.monotonicMs() > untilMs)
      throw refused(`nothing was written: ${waitingFor}`, advice[0]);
  }
}
