import { formatTime } from '../../cluster/moment.js';
import type {
  GetObjectHistoryReply,
  GetObjectHistoryRequest,
} from '../../generated/etcdmanager/v1/kubernetes.js';
import { textAt } from '../../kubernetes/json.js';
import { Registry, type ObjectPlace } from '../../kubernetes/registry.js';
import { metadataOf } from '../../kubernetes/stored-value.js';
import type { Version } from '../../kubernetes/undelete/deletion.js';
import { messageOf } from '../../runtime/errors.js';
import { parsePeriod, searchJournal, type Period } from '../backups/journal-search.js';
import type { BackupTools } from '../backups/open-target.js';
import type { Requester } from '../backups/replies.js';
import { placeOfObject, withObjects, type Caller } from './open-objects.js';

const USUAL_LIMIT = 20;
const LARGEST_LIMIT = 1000;
const MOST_HELD_BYTES = 64 << 20;
/** Between kube-apiserver's clock and the journal's. */
const SKEW_MS = 60_000;

export async function objectHistory(
  tools: BackupTools,
  request: GetObjectHistoryRequest,
  caller: Requester<GetObjectHistoryReply>,
): Promise<void> {
  const registry = new Registry(request.etcdPrefix);
  const period = parsePeriod(request);
  const place = await placeOfObject(tools, request, registry, caller);
  const limit = Math.min(request.limit || USUAL_LIMIT, LARGEST_LIMIT);
  const end = { place, omitted: 0, gaps: [] };
  const versions: Version[] = [];
  let heldBytes = 0;
  for await (const version of versionsOf(tools, registry.keyOf(place), period, end.gaps, caller)) {
    versions.push(version);
    heldBytes += version.value?.length ?? 0;
    for (; versions.length > limit || heldBytes > MOST_HELD_BYTES; end.omitted++)
      heldBytes -= versions.shift()?.value?.length ?? 0;
  }
  for (const { revision, timeMs, value, previous } of versions) {
    const before = previous
      ? { before: previous.value }
      : await valueBefore(tools, registry, place, revision, caller);
    const time = formatTime(timeMs);
    await caller.send({ change: { place, revision, time, after: value, beforeUnknown: '', ...before } });
  }
  await caller.send({ end });
}

/** Each put and delete of one key, oldest first. */
export async function* versionsOf(
  { store }: BackupTools,
  keyText: string,
  period: Period,
  gaps: string[],
  caller: Caller,
): AsyncGenerator<Version> {
  const key = Buffer.from(keyText);
  let previous: Version['previous'];
  let [next, unbrokenSinceMs] = [0n, 0];
  for await (const changes of searchJournal(store, period, gaps, caller)) {
    for (const { revision, receivedMs: timeMs, events } of changes) {
      if (revision !== next) [previous, unbrokenSinceMs] = [undefined, timeMs];
      next = revision + 1n;
      const event = events.find((each) => each.key.equals(key));
      if (!event) continue;
      // A copy, since the value is a view of a whole segment.
      const value = event.value && Buffer.from(event.value);
      if (!previous && value && createdMsOf(value) > unbrokenSinceMs + SKEW_MS)
        previous = { value: undefined };
      yield { revision, timeMs, value, previous };
      previous = { value };
    }
  }
}

function createdMsOf(value: Buffer): number {
  return Date.parse(textAt(metadataOf(value), 'creationTimestamp'));
}

/** The changes after it are worth showing even where this fails, as on a host without etcd. */
async function valueBefore(
  tools: BackupTools,
  registry: Registry,
  place: ObjectPlace,
  revision: bigint,
  caller: Caller,
): Promise<{ before: Buffer | undefined } | { beforeUnknown: string }> {
  try {
    const target = String(revision - 1n);
    const found = await withObjects(tools, { target, registry }, caller, (objects) => objects.get(place));
    return { before: found?.value };
  } catch (error) {
    caller.signal.throwIfAborted();
    return { beforeUnknown: messageOf(error) };
  }
}
