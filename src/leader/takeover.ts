import { electorateOf, reportsOf } from '../cluster/observation.js';
import { namesOf } from '../cluster/phrases.js';
import { weigh, type Asking, type Decide } from '../cluster/planner.js';
import { isMajority } from '../cluster/quorum.js';
import { type Proposal } from '../cluster/verdict.js';
import type { LeaderOptions } from './leader.js';

/**
 * Where too few daemons answer to elect a leader, the one that an operator asks takes a term by
 * compare-and-swap. It only writes the record: orders wait for a leader that the record's voters elect.
 * Undefined if a majority answers, since that will elect one.
 */
export async function proposeWithoutLeader(
  { observer, actor, log }: Pick<LeaderOptions, 'observer' | 'actor' | 'log'>,
  decide: Decide,
  asking: Asking,
): Promise<Proposal | undefined> {
  const cluster = await observer.observe();
  const { record, leader } = cluster;
  if (leader || isMajority(electorateOf(cluster), namesOf(reportsOf(cluster)))) return undefined;
  const proposal = weigh(cluster, decide, asking);
  if (!proposal.action) return proposal;
  const reason = `an operator asked, with no majority of the daemons: ${proposal.summary}`;
  await actor.write(cluster, (record?.term ?? 0) + 1, proposal.action, reason);
  log.info(reason);
  return proposal;
}
