import type { HashCheck } from '../generated/etcdmanager/v1/status.js';
import type { Observation } from './observation.js';
import { hashStateOf } from './operations/compare/state.js';
import { spaceStateOf } from './operations/defrag/state.js';
import { namesOf, timeOf } from './phrases.js';
import type { ClusterRecord } from './record.js';
import type { Roster } from './roster.js';
import { describeFinding, INCONCLUSIVE_TRIES, suspectsOf } from './operations/compare/finding.js';
import { spaceWarnings } from './space.js';

export function hashCheckStatus(record: ClusterRecord): HashCheck | undefined {
  const { last } = hashStateOf(record);
  if (!last) return undefined;
  const { atMs, revision, result, members } = last;
  return { time: timeOf(atMs), revision, result, members: namesOf(members) };
}

/** Concerns make the cluster degraded; notices only show. */
export function upkeepWarnings(
  { record }: Observation,
  roster: Roster | undefined,
): { concerns: string[]; notices: string[] } {
  if (!record || !roster) return { concerns: [], notices: [] };
  const concerns: string[] = [];
  const notices = spaceWarnings(roster);
  const failure = spaceStateOf(record).last?.error;
  if (failure) notices.push(`the last defragmentation failed: ${failure}`);
  const { last } = hashStateOf(record);
  const members = suspectsOf(record, roster);
  if (last && members.length > 0) concerns.push(describeFinding({ ...last, members }));
  // A suspicion holds up restarts and changes until a comparison settles it.
  if (
    last?.reason &&
    (last.result === 'inconclusive' ? last.times >= INCONCLUSIVE_TRIES : members.length > 0)
  )
    notices.push(describeFinding({ ...last, result: 'inconclusive' }));
  return { concerns, notices };
}
