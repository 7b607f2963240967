import { addAbortListener } from 'node:events';
import { etcdError } from '../etcd/calls.js';
import type { EtcdClient } from '../etcd/client.js';
import { openWatch } from '../etcd/watch-stream.js';
import { Event_Type, type KeyValue, type WatchResponse } from '../generated/etcd/watch.js';
import type { Clock } from '../runtime/clock.js';
import { ManagerError, messageOf } from '../runtime/errors.js';
import { weightBytes, type RevisionChange, type KeyEvent } from '../snapshot/revision-changes.js';

/** These follow from the events before, so the journal leaves them out; a verification compares them. */
export interface WatchedEvent extends KeyEvent {
  createRevision: bigint;
  version: bigint;
}

interface WatchOptions {
  after: bigint;
  clock: Clock;
  signal: AbortSignal;
  onOverlap?: (change: RevisionChange) => void;
}

const ALL_KEYS = Buffer.from([0]);
const READ_AHEAD_BYTES = 4 * 2 ** 20;
/** The most that etcd puts in one response. */
const REVISIONS_PER_RESPONSE = 1000n;

/**
 * Yields whole, consecutive revisions after `after`, as many at a time as have arrived, until the signal aborts.
 * Fails with `conflict` once etcd has compacted the next one.
 *
 * Old releases drop the deletes of a watch's first revision if that is the compaction revision. So the watch starts
 * at `after` itself, and what it sends of that revision goes to `onOverlap` alone.
 */
export async function* watchChanges(
  client: EtcdClient,
  options: WatchOptions,
): AsyncGenerator<RevisionChange<WatchedEvent>[]> {
  let { after } = options;
  let fragmentUpTo: bigint | undefined;
  while (!options.signal.aborted) {
    const fragment = fragmentUpTo !== undefined;
    try {
      for await (const changes of watchOnce(client, { ...options, after }, fragment)) {
        after = changes.at(-1)?.revision ?? after;
        yield changes;
        if (fragmentUpTo !== undefined && after >= fragmentUpTo) break;
      }
      fragmentUpTo = undefined;
    } catch (error) {
      // etcd sends no response over 2 GiB. Only very large values make one, and for those its fragments are cheap.
      if (fragment || !messageOf(error).includes('larger than max')) throw error;
      fragmentUpTo = after + REVISIONS_PER_RESPONSE;
    }
  }
}

async function* watchOnce(
  client: EtcdClient,
  { after, clock, signal, onOverlap }: WatchOptions,
  fragment: boolean,
): AsyncGenerator<RevisionChange<WatchedEvent>[]> {
  const stream = openWatch(client);
  let ready: RevisionChange<WatchedEvent>[] = [];
  let readyBytes = 0;
  let partial: RevisionChange<WatchedEvent> | undefined;
  let next = after + 1n;
  let failure: Error | undefined;
  let wake = (): void => {};

  const fail = (error: Error): void => {
    failure ??= error;
    wake();
  };
  const complete = (): void => {
    const change = partial;
    partial = undefined;
    if (!change || failure) return;
    if (change.revision === next) {
      next++;
      ready.push(change);
      readyBytes += weightBytes(change);
    } else if (change.revision > next) {
      fail(new ManagerError('unavailable', `etcd at ${client.url} left revision ${next} out of a watch`));
    } else if (change.revision === after) {
      onOverlap?.(change);
    }
  };
  stream.on('data', (response: WatchResponse) => {
    if (response.compactRevision > 0n) {
      const message = `etcd at ${client.url} has compacted its history up to revision ${response.compactRevision}`;
      return fail(new ManagerError('conflict', message));
    }
    if (response.canceled) {
      return fail(
        new ManagerError('unavailable', `etcd at ${client.url} ended the watch: ${response.cancelReason}`),
      );
    }
    const receivedMs = Math.floor(clock.wallMs());
    for (const { type, kv } of response.events) {
      if (!kv)
        return fail(new ManagerError('unavailable', `etcd at ${client.url} sent an event with no key`));
      const revision = kv.modRevision;
      if (partial?.revision !== revision) complete();
      (partial ??= { revision, receivedMs, events: [] }).events.push(toEvent(type, kv));
    }
    if (!response.fragment) complete();
    if (readyBytes > READ_AHEAD_BYTES) stream.pause();
    wake();
  });
  stream.on('error', (error) => fail(etcdError(client.url, error)));
  // A failed stream ends too, and its error says more.
  stream.on('status', () => fail(new ManagerError('unavailable', `etcd at ${client.url} closed the watch`)));
  using _waking = addAbortListener(signal, () => wake());
  try {
    stream.write({
      createRequest: { key: ALL_KEYS, rangeEnd: ALL_KEYS, startRevision: after, fragment },
    });
    while (!signal.aborted) {
      if (ready.length > 0) {
        const changes = ready;
        [ready, readyBytes] = [[], 0];
        stream.resume();
        yield changes;
      } else if (failure) {
        throw failure;
      } else {
        await new Promise<void>((resolve) => (wake = resolve));
      }
    }
  } finally {
    stream.cancel();
  }
}

function toEvent(type: Event_Type, { key, value, lease, createRevision, version }: KeyValue): WatchedEvent {
  return {
    key,
    value: type === Event_Type.DELETE ? undefined : value,
    lease,
    ttlSeconds: 0,
    createRevision,
    version,
  };
}
