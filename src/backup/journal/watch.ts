import type { IEvent, IWatchResponse } from 'etcd3';
import { etcdError } from '../../etcd/calls.js';
import type { EtcdClient } from '../../etcd/client.js';
import type { Clock } from '../../runtime/clock.js';
import { ManagerError } from '../../runtime/errors.js';
import { weightBytes } from './change.js';
import type { Change, KeyEvent } from './change.js';
import { openStream } from '../../etcd/stubs.js';

/** These follow from the events before, so the journal leaves them out; a verification compares them. */
export interface WatchedEvent extends KeyEvent {
  createRevision: string;
  version: string;
}

const ALL_KEYS = Buffer.from([0]);
const READ_AHEAD_BYTES = 4 * 2 ** 20;

/**
 * Yields whole, consecutive revisions after `after`, as many at a time as have arrived, until the signal aborts.
 * Fails with `conflict` once etcd has compacted the next one.
 *
 * Old releases drop the deletes of a watch's first revision if that is the compaction revision. So the watch starts
 * at `after` itself, and what it sends of that revision goes to `onOverlap` alone.
 */
export async function* watchChanges(
  client: EtcdClient,
  options: { after: bigint; clock: Clock; signal: AbortSignal; onOverlap?: (change: Change) => void },
): AsyncGenerator<Change<WatchedEvent>[]> {
  const { after, clock, signal, onOverlap } = options;
  const stream = await openStream<IWatchResponse>(client, 'Watch.Watch');
  let ready: Change<WatchedEvent>[] = [];
  let readyBytes = 0;
  let partial: Change<WatchedEvent> | undefined;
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
  stream.on('data', (response: IWatchResponse) => {
    if (Number(response.compact_revision) > 0) {
      const message = `etcd at ${client.url} has compacted its history up to revision ${response.compact_revision}`;
      return fail(new ManagerError('conflict', message));
    }
    if (response.canceled) {
      return fail(
        new ManagerError('unavailable', `etcd at ${client.url} ended the watch: ${response.cancel_reason}`),
      );
    }
    const receivedMs = Math.floor(clock.wallMs());
    for (const event of response.events) {
      const revision = BigInt(event.kv.mod_revision);
      if (partial?.revision !== revision) complete();
      (partial ??= { revision, receivedMs, events: [] }).events.push(toEvent(event));
    }
    if (!response.fragment) complete();
    if (readyBytes > READ_AHEAD_BYTES) stream.pause();
    wake();
  });
  stream.on('error', (error) => fail(etcdError(client.url, error)));
  // A failed stream ends too, and its error says more.
  stream.on('status', () => fail(new ManagerError('unavailable', `etcd at ${client.url} closed the watch`)));
  const onAbort = (): void => wake();
  signal.addEventListener('abort', onAbort);
  try {
    const request = { key: ALL_KEYS, range_end: ALL_KEYS, start_revision: String(after), fragment: true };
    stream.write({ create_request: request });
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
    signal.removeEventListener('abort', onAbort);
    stream.cancel();
  }
}

function toEvent({ type, kv }: IEvent): WatchedEvent {
  return {
    key: kv.key,
    // The library gives an empty value as an empty array.
    value: type === 'Delete' ? undefined : kv.value.length > 0 ? kv.value : Buffer.alloc(0),
    lease: BigInt(kv.lease),
    ttlSeconds: 0,
    createRevision: kv.create_revision,
    version: kv.version,
  };
}
