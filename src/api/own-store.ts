import { BEAT_MS, SILENCE_MS } from '../cluster/ownership.js';
import type { ClusterStatus } from '../generated/etcdmanager/v1/status.js';
import { sleep, type Clock } from '../runtime/clock.js';
import { refused } from '../runtime/errors.js';

const LOOK_MS = 500;

/** Refuses while the daemon says that its store is another living cluster's, which would obey what is written there. */
export async function requireOwnStore(status: () => Promise<ClusterStatus>, clock: Clock): Promise<void> {
  let doubt: ClusterStatus | undefined;
  // A cluster that has just died still counts as living for a while.
  for (const untilMs = clock.monotonicMs() + SILENCE_MS + BEAT_MS; ; await sleep(clock, LOOK_MS)) {
    const seen = await status();
    const { store } = seen;
    // Safety rule 2: a read that fails takes back nothing that an earlier one has shown.
    if (store?.reachable) doubt = store.owner === 'this' || store.owner === '' ? undefined : seen;
    if (!doubt) return;
    if (doubt.store?.owner === 'disputed' || clock.monotonicMs() > untilMs)
      throw refused(`nothing was written: ${doubt.waitingFor}`, doubt.advice[0]);
  }
}
