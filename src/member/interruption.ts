import type { Peers } from '../cluster/peer.js';
import { listOf } from '../cluster/phrases.js';
import { changed } from './void-order.js';

/** Safety rule 5, at the receiver: another voter may have failed since the leader looked. */
export async function confirmOthersServe(others: string[], peers: Peers): Promise<void> {
  const reports = await Promise.allSettled(others.map(async (name) => peers.get(name).report()));
  const unfit = others.filter((_name, index) => {
    const answer = reports[index];
    return answer?.status !== 'fulfilled' || !answer.value.probe.serving || answer.value.busy;
  });
  if (unfit.length > 0) throw changed(`${listOf(unfit)} stopped serving`);
}
