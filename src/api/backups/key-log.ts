import type { Archive } from '../../archive/archive.js';
import { formatTime } from '../../cluster/moment.js';
import type {
  GetKeyLogReply,
  GetKeyLogRequest,
  KeyEvent,
  KeyLog,
} from '../../generated/etcdmanager/v1/backup.js';
import type { RevisionChange } from '../../snapshot/revision-changes.js';
import type { Requester } from './replies.js';
import { parsePeriod, searchJournal } from './journal-search.js';

const USUAL_LIMIT = 100;
const LARGEST_LIMIT = 10_000;

export async function keyLog(
  { store }: { store: Archive },
  { key, isPrefix, deletesOnly, since, until, limit: asked }: GetKeyLogRequest,
  caller: Requester<GetKeyLogReply>,
): Promise<void> {
  const limit = Math.min(asked || USUAL_LIMIT, LARGEST_LIMIT);
  const log: KeyLog = { events: [], omitted: 0, gaps: [] };
  for await (const changes of searchJournal(store, parsePeriod({ since, until }), log.gaps, caller)) {
    for (const change of changes) {
      for (const event of change.events) {
        const matches = key.equals(isPrefix ? event.key.subarray(0, key.length) : event.key);
        if (matches && !(deletesOnly && event.value)) log.events.push(eventOf(change, event));
      }
    }
    log.omitted += log.events.splice(0, Math.max(0, log.events.length - limit)).length;
  }
  await caller.send({ log });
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
