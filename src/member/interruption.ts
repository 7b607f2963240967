import type { Peers } from '../cluster/peer.js';
import { listOf } from '../cluster/phrases.js';
import { ManagerError } from '../runtime/errors.js';

/** Safety rule 5, at the receiver: another voter may have failed since the leader looked. */
export async function confirmOthersServe(others: string[], peers: Peers): Promise<void> {
  const reports = await Promise.allSettled(others.map(async (name) => peers.get(name).report()));
  const unfit = others.filter((_name, index) => {
    const answer = reports[index];
    return answer?.status !== 'fulfilled' || !answer.value.probe.serving || answer.value.busy;
  });
  if (unfit.length > 0)
    throw new ManagerError('refused', `the order no longer applies: ${listOf(unfit)} stopped serving`);
}
