import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { etcdError, stubOf } from '../etcd/calls.js';
import type { EtcdClient } from '../etcd/client.js';
import { httpCall, type EtcdEndpoint } from '../etcd/connection.js';
import { ETCD_ROOT_USER } from '../etcd/settings.js';
import { withDeadline } from '../runtime/deadline.js';
import { ManagerError, refused } from '../runtime/errors.js';
import type { RevisionChange } from '../snapshot/revision-changes.js';
import { diverged, guardedTxns } from './guarded-txn.js';
import { checkApplied } from './same-keys.js';

/** Field numbers of raftpb.Message, raftpb.Entry and etcdserverpb.InternalRaftRequest. */
const MESSAGE = { type: 1, to: 2, from: 3, entries: 7 };
const ENTRY = { data: 4 };
const REQUEST = { txn: 6, header: 100 };
const PROPOSAL = 2;
/**
 * A RequestHeader. etcd's own ids are far larger than 1, so no caller is waiting on this one. With auth on, etcd checks
 * the user as it applies the entry, and refuses an auth revision that is below its own.
 */
const HEADER = new BinaryWriter()
  .tag(1, WireType.Varint)
  .uint64(1)
  .tag(2, WireType.LengthDelimited)
  .string(ETCD_ROOT_USER)
  .tag(3, WireType.Varint)
  .uint64(2n ** 64n - 1n)
  .finish();
const POST_TIMEOUT_MS = 60_000;
const BATCH_TIMEOUT_MS = 10 * 60_000;

export type BulkApplier = (changes: RevisionChange[], signal?: AbortSignal) => Promise<void>;

/**
 * Applies consecutive changes to a member that no client uses, and that stands at the revision before them.
 *
 * A gRPC call costs far more than the Txn inside it, and calls in flight together lose their order. So a batch goes
 * to the member's peer URL as one Raft proposal, just as a follower forwards its clients' writes. Members of
 * different releases rely on that message, so it is stable. A Txn whose guard fails leaves the revision short.
 */
export async function bulkApplier(client: EtcdClient, peer: EtcdEndpoint): Promise<BulkApplier> {
  const [{ clusterId, memberId, version }, { serialize }] = await Promise.all([
    client.status(),
    stubOf(client, 'KV.Txn'),
  ]);
  const headers = {
    'X-Etcd-Cluster-ID': clusterId.toString(16),
    'X-Server-Version': version,
    'X-Min-Cluster-Version': '3.0.0',
    // Otherwise etcd hangs up while Node is still finishing a long write, which raises an error nobody can catch.
    Connection: 'keep-alive',
  };
  return async (changes, signal) => {
    const last = changes.at(-1);
    if (!last) return;
    const message = new BinaryWriter();
    message.tag(MESSAGE.type, WireType.Varint).uint32(PROPOSAL);
    message.tag(MESSAGE.to, WireType.Varint).uint64(memberId);
    message.tag(MESSAGE.from, WireType.Varint).uint64(memberId);
    for (const request of guardedTxns(changes)) {
      message.tag(MESSAGE.entries, WireType.LengthDelimited).fork();
      message.tag(ENTRY.data, WireType.LengthDelimited).fork();
      message.tag(REQUEST.txn, WireType.LengthDelimited).bytes(serialize(request));
      message.tag(REQUEST.header, WireType.LengthDelimited).bytes(HEADER);
      message.join().join();
    }
    const { status, body } = await withDeadline(POST_TIMEOUT_MS, signal, (bounded) =>
      httpCall(peer, { path: '/raft', method: 'POST', headers, signal: bounded }, message.finish()),
    ).catch((error: unknown) => {
      throw etcdError(peer.url, error);
    });
    if (status !== 204) {
      throw new ManagerError('unavailable', `etcd at ${peer.url} refused a batch of changes: ${body.trim()}`);
    }
    // A linearizable read could still come before the proposal's commit. A later entry of the log cannot.
    const [alarm] = await untilApplied(() => client.alarms({ signal, timeoutMs: BATCH_TIMEOUT_MS }));
    if (alarm) {
      throw refused(
        `the copy raised its ${alarm.type} alarm`,
        "check etcd's quota and the free space on its volume",
      );
    }
    const { revision } = await client.status({ signal, timeoutMs: BATCH_TIMEOUT_MS });
    if (revision !== last.revision) throw diverged(last.revision, `it is at revision ${revision} instead`);
    // A revision of the copy's own and one failed guard would add up to the same number.
    const lastPut = changes.findLast(({ events }) => events.some(({ value }) => value));
    for (const change of new Set([lastPut ?? last, last])) await checkApplied(client, change);
  };
}

/** Listing alarms goes through the log. etcd gives up on it after five seconds, which one huge revision can outlast. */
async function untilApplied<T>(throughLog: () => Promise<T>): Promise<T> {
  const deadlineMs = Date.now() + BATCH_TIMEOUT_MS;
  for (;;) {
    try {
      return await throughLog();
    } catch (error) {
      if (!/timed out|too many requests/.test(String(error)) || Date.now() > deadlineMs) throw error;
    }
  }
}
