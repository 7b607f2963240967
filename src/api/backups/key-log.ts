import type { Archive } from '../../archive/archive.js';
import { formatTime, parseTime } from '../../cluster/moment.js';
import { maxRevision } from '../../cluster/revision.js';
import type {
  GetKeyLogReply,
  GetKeyLogRequest,
  KeyEvent,
  KeyLog,
} from '../../generated/etcdmanager/v1/backup.js';
import { hasCode, ManagerError, messageOf } from '../../runtime/errors.js';
import { BackupIndex } from '../../journal/bases.js';
import type { RevisionChange } from '../../snapshot/revision-changes.js';
import { isSegment, listEntries, segmentHolding } from '../../journal/entries.js';
import { historiesOf, type History } from '../../journal/histories.js';
import { readJournal } from '../../journal/read.js';
import type { Requester } from './replies.js';
import { localNow } from './target.js';

const USUAL_LIMIT = 100;
const LARGEST_LIMIT = 10_000;

/** Searches the journal of every epoch. It needs no etcd. */
export async function keyLog(
  { store }: { store: Archive },
  { key, isPrefix, deletesOnly, since, limit: asked }: GetKeyLogRequest,
  caller: Requester<GetKeyLogReply>,
): Promise<void> {
  const { signal } = caller;
  const limit = Math.min(asked || USUAL_LIMIT, LARGEST_LIMIT);
  const sinceMs = since ? parseTime(since, localNow()) : 0;
  const onProgress = caller.step('reading the journal');
  const { backups } = await new BackupIndex(store).read({ signal });
  const all = await listEntries(store, undefined, { signal });
  if (all.length === 0) {
    throw new ManagerError('not-found', `${store.url} holds no journal`, {
      hint: 'compare two backups with `etcd-manager-ctl backup diff` instead',
    });
  }
  const recent = all.filter(({ timeMs }) => timeMs >= sinceMs);
  const histories = historiesOf(backups, recent);
  const totalRevisions = histories.reduce((sum, history) => sum + lengthOf(history), 0);
  const log: KeyLog = { events: [], omitted: 0, gaps: [] };
  let doneRevisions = 0;
  for (const history of histories) {
    for await (const changes of readable(store, history, log.gaps, signal)) {
      for (const change of changes.filter(({ receivedMs }) => receivedMs >= sinceMs)) {
        for (const event of change.events) {
          const matches = key.equals(isPrefix ? event.key.subarray(0, key.length) : event.key);
          if (matches && !(deletesOnly && event.value)) log.events.push(eventOf(change, event));
        }
      }
      log.omitted += log.events.splice(0, Math.max(0, log.events.length - limit)).length;
      onProgress({ doneRevisions: (doneRevisions += changes.length), totalRevisions });
    }
  }
  await caller.send({ log });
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
  for (let next = entries[0]?.first ?? 1n; next <= last;) {
    try {
      for await (const changes of readJournal(store, lineage, { first: next, last, signal })) {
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

function eventOf(
  { revision, receivedMs }: RevisionChange,
  { key, value }: RevisionChange['events'][number],
): KeyEvent {
  return {
    revision,
    time: formatTime(receivedMs),
    change: value ? 'put' : 'delete',
    // A copy, since the key is a view of a whole segment.
    key: Buffer.from(key),
    valueBytes: value?.length ?? 0,
  };
}
