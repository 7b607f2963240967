import type { Archive } from '../../archive/archive.js';
import { missingKey } from '../../archive/encryption/trust.js';
import { PLAIN } from '../../cluster/moment-plan.js';
import { formatTime, parseTime } from '../../cluster/moment.js';
import { maxRevision } from '../../cluster/revision.js';
import { openable } from '../../journal/bases.js';
import { believed } from '../../journal/believed.js';
import { readBackups } from '../../journal/contents.js';
import { isSegment, listEntries, segmentHolding } from '../../journal/entries.js';
import { historiesOf, type History } from '../../journal/histories.js';
import { readJournal } from '../../journal/read.js';
import { hasCode, invalid, ManagerError, messageOf } from '../../runtime/errors.js';
import type { RevisionChange } from '../../snapshot/revision-changes.js';
import type { Requester } from './replies.js';
import { localNow } from './target.js';

export interface Period {
  sinceMs: number;
  untilMs: number;
}

/** An end that is empty is open. */
export function parsePeriod({ since, until }: { since?: string; until?: string }): Period {
  const sinceMs = since ? parseTime(since, localNow()) : 0;
  const untilMs = until ? parseTime(until, localNow()) : Infinity;
  if (sinceMs <= untilMs) return { sinceMs, untilMs };
  throw invalid(`--since ${formatTime(sinceMs)} is later than --until ${formatTime(untilMs)}`, 'swap them');
}

/** The revisions of every epoch that arrived in the period, in batches. It needs no etcd. */
export async function* searchJournal(
  store: Archive,
  { sinceMs, untilMs }: Period,
  gaps: string[],
  caller: Omit<Requester<never>, 'send'>,
): AsyncGenerator<RevisionChange[]> {
  const { signal } = caller;
  const onProgress = caller.step('reading the journal');
  const backups = await readBackups(store, { signal });
  const all = await listEntries(store, undefined, { signal });
  if (all.length === 0) {
    throw new ManagerError('not-found', `${store.url} holds no journal`, {
      hint: 'compare two backups with `etcd-manager-ctl backup diff` or `k8s diff` instead',
    });
  }
  const recent = all.filter(({ timeMs }) => timeMs >= sinceMs);
  const used = believed(store, backups, recent, 'any');
  const { entries } = openable(store, backups, used.entries);
  const isOpen = new Set(entries);
  const locked = used.entries.find((entry) => !isOpen.has(entry));
  const lack = locked?.keyId && missingKey(store, `the journal from revision ${locked.first}`, locked.keyId);
  if (lack && entries.length === 0) throw lack;
  if (lack) gaps.push(lack.message);
  const histories = historiesOf(used.backups, entries);
  const totalRevisions = histories.reduce((sum, history) => sum + lengthOf(history), 0);
  let doneRevisions = 0;
  for (const history of histories) {
    for await (const changes of readable(store, history, gaps, signal)) {
      yield changes.filter(({ receivedMs }) => sinceMs <= receivedMs && receivedMs <= untilMs);
      onProgress({ doneRevisions: (doneRevisions += changes.length), totalRevisions });
      if (changes.some(({ receivedMs }) => receivedMs > untilMs)) break;
    }
  }
}

/** Unlike a replay, a search is of use beyond a hole. So each hole is named in `gaps`, and the search goes on. */
async function* readable(
  store: Archive,
  { lineage, entries }: History,
  gaps: string[],
  signal: AbortSignal,
): AsyncGenerator<RevisionChange[]> {
  const segments = entries.filter(isSegment);
  const last = lastOf(entries);
  const signers = [...new Set(entries.map(({ keyId = PLAIN }) => keyId))];
  for (let next = entries[0]?.first ?? 1n; next <= last;) {
    try {
      for await (const changes of readJournal(store, lineage, { first: next, last, signers, signal })) {
        yield changes;
        next = (changes.at(-1)?.revision ?? last) + 1n;
      }
    } catch (error) {
      if (!hasCode(error, 'damaged')) throw error;
      const damaged = segmentHolding(segments, next);
      const end = damaged?.last ?? (segments.find(({ first }) => first > next)?.first ?? last + 1n) - 1n;
      const isGap =
        !damaged && entries.some((entry) => entry.first <= next && end <= entry.last && !isSegment(entry));
      gaps.push(isGap ? `revisions ${next} to ${end} fall in a gap of the journal` : messageOf(error));
      next = end + 1n;
    }
  }
}

function lastOf(entries: History['entries']): bigint {
  return entries.reduce((highest, { last }) => maxRevision(highest, last), 0n);
}

function lengthOf({ entries }: History): number {
  return Number(lastOf(entries) - (entries[0]?.first ?? 1n) + 1n);
}
