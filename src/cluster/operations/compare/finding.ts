import type { Attempt, JobProgress } from '../../jobs.js';
import { listOf, namesOf } from '../../phrases.js';
import { quorumOf } from '../../quorum.js';
import type { ClusterRecord } from '../../record.js';
import type { Roster, RosterMember } from '../../roster.js';
import { hashStateOf, type Finding, type HashResult } from './state.js';

/** A compaction that lands between two members' hashes spoils one comparison, but hardly this many. */
export const INCONCLUSIVE_TRIES = 3;

/** No member is removed, and none of its backups is given up, on the word of one comparison. */
export const CONFIRMATIONS = 2;

type Answer = Attempt<HashResult>;

/** From 3.5 etcd compares hashes as it starts, and exits if any peer's differs, whichever of them is wrong. */
export function refusesToStart({ healthy, report }: Pick<RosterMember, 'healthy' | 'report'>): boolean {
  return !healthy && Boolean(report?.process.lastError?.includes('found data inconsistency with peers'));
}

/** What the members' hashes at one revision prove. They compare only at an equal compacted revision. */
export function judge(
  roster: Roster,
  { done, failed }: JobProgress<HashResult>,
): Pick<Finding, 'result' | 'members' | 'reason'> {
  const membersOf = (answers: Answer[]): RosterMember[] =>
    roster.voters.filter(({ name }) => namesOf(answers).includes(name));
  const contradicts = (a: Answer, b: Answer): boolean =>
    a.result.hash !== undefined &&
    (b.result.stuckAt !== undefined || (isComparable(a, b) && a.result.hash !== b.result.hash));
  const campOf = (a: Answer): Answer[] => done.filter((b) => isComparable(a, b) && !contradicts(a, b));
  const majority = done.map(campOf).find((camp) => camp.length >= quorumOf(roster.voters.length)) ?? [];
  const named = (members: RosterMember[]): Finding['members'] =>
    members.map(({ name, id }) => ({ name, id }));

  const outside = membersOf(done.filter((b) => majority.some((a) => contradicts(a, b))));
  const differing = outside.length > 0 ? outside : roster.voters.filter(refusesToStart);
  if (majority.length > 0 && differing.length > 0) return { result: 'differ', members: named(differing) };
  if (done.some((a) => done.some((b) => contradicts(a, b))))
    return { result: 'split', members: named(membersOf(done)) };
  if (majority.length > 0 && majority.length === done.length + failed.length)
    return { result: 'agree', members: [] };
  return {
    result: 'inconclusive',
    members: [],
    reason: failed[0] ? `${failed[0].name}: ${failed[0].message}` : obstacleOf(roster, done),
  };
}

function isComparable(a: Answer, b: Answer): boolean {
  return a.result.compacted !== undefined && a.result.compacted === b.result.compacted;
}

function obstacleOf(roster: Roster, answers: Answer[]): string {
  if (answers.length < quorumOf(roster.voters.length)) return 'too few voters answered';
  return `they have compacted to different revisions: ${listOf(answers.map(({ name, result }) => `${name} to ${result.compacted}`))}`;
}

/** Those that the last comparison named and that are members still. */
export function suspectsOf(record: ClusterRecord, roster: Roster): RosterMember[] {
  const named = hashStateOf(record).last?.members ?? [];
  return roster.members.filter((member) => named.some(({ id }) => id === member.id));
}

/** Safety rule 14: the members whose data differs from that of a majority. No data is taken from them. */
export function wrongMembers(record: ClusterRecord | undefined): string[] {
  const last = record && hashStateOf(record).last;
  return last?.result === 'differ' ? namesOf(last.members) : [];
}

/** Whose backups may hold the wrong data, and since when. */
export function distrustOf(record: ClusterRecord): { members: string[]; sinceMs: number } | undefined {
  const { last, agreedMs = 0 } = hashStateOf(record);
  const members = wrongMembers(record);
  return members.length > 0 && (last?.times ?? 0) >= CONFIRMATIONS
    ? { members, sinceMs: agreedMs }
    : undefined;
}

/** A member that has joined under a suspect's name has none of its data. */
export function withoutSuspect({ hashes }: ClusterRecord, name: string): ClusterRecord['hashes'] {
  if (hashes?.last?.result !== 'differ' || !namesOf(hashes.last.members).includes(name)) return hashes;
  const members = hashes.last.members.filter((member) => member.name !== name);
  return { ...hashes, last: members.length > 0 ? { ...hashes.last, members } : undefined };
}

export function describeFinding({ result, members, revision, reason }: Finding): string {
  switch (result) {
    case 'agree':
      return `the members' data agrees at revision ${revision}`;
    case 'differ':
      return `the data on ${listOf(members)} differs from the majority's at revision ${revision}`;
    case 'split':
      return `the data on ${listOf(members)} differs at revision ${revision}, and no majority agrees`;
    case 'inconclusive':
      return `the members' data could not be compared: ${reason}`;
  }
}
