import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import type { ScratchEtcd } from '../../etcd/scratch.js';
import { ManagerError } from '../../runtime/errors.js';
import type { Change } from './change.js';
import { diverged, guardedTxns } from './guarded-txn.js';
import { serializerOf } from '../../etcd/stubs.js';

/** Field numbers of raftpb.Message, raftpb.Entry and etcdserverpb.InternalRaftRequest. */
const MESSAGE = { type: 1, to: 2, from: 3, entries: 7 };
const ENTRY = { data: 4 };
const REQUEST = { txn: 6, header: 100 };
const PROPOSAL = 2;
/** A RequestHeader with id 1. etcd's own ids are far larger, so no caller is waiting on this one. */
const HEADER = Uint8Array.of(0x08, 0x01);
const BATCH_TIMEOUT_MS = 10 * 60_000;

export type BulkApplier = (changes: Change[], signal?: AbortSignal) => Promise<void>;

/**
 * Applies consecutive changes to a scratch member that stands at the revision before them.
 *
 * A gRPC call costs far more than the Txn inside it, and calls in flight together lose their order. So a batch goes
 * to the member's peer socket as one Raft proposal, just as a follower forwards its clients' writes. Members of
 * different releases rely on that message, so it is stable. A Txn whose guard fails leaves the revision short.
 */
export async function bulkApplier({
  client,
  peerSocket,
}: Pick<ScratchEtcd, 'client' | 'peerSocket'>): Promise<BulkApplier> {
  const [{ clusterId, memberId, version }, serialize] = await Promise.all([
    client.status(),
    serializerOf(client, 'KV.Txn'),
  ]);
  const headers = {
    'X-Etcd-Cluster-ID': clusterId.toString(16),
    'X-Server-Version': version,
    'X-Min-Cluster-Version': '3.0.0',
    // Otherwise etcd hangs up while Node is still finishing a long write, which raises an error nobody can catch.
    Connection: 'keep-alive',
  };
  return async (changes, signal) => {
    const last = changes.at(-1)?.revision;
    if (last === undefined) return;
    const message = new BinaryWriter();
    message.tag(MESSAGE.type, WireType.Varint).uint32(PROPOSAL);
    message.tag(MESSAGE.to, WireType.Varint).uint64(memberId);
    message.tag(MESSAGE.from, WireType.Varint).uint64(memberId);
    for (const { request } of guardedTxns(changes)) {
      message.tag(MESSAGE.entries, WireType.LengthDelimited).fork();
      message.tag(ENTRY.data, WireType.LengthDelimited).fork();
      message.tag(REQUEST.txn, WireType.LengthDelimited).bytes(serialize(request));
      message.tag(REQUEST.header, WireType.LengthDelimited).bytes(HEADER);
      message.join().join();
    }
    const post = { socketPath: peerSocket, path: '/raft', method: 'POST', headers, agent: false };
    const request = http.request({ ...post, ...(signal && { signal }) }).end(message.finish());
    request.on('error', () => {});
    const [response] = (await once(request, 'response')) as [http.IncomingMessage];
    const refusal = await text(response).finally(() => request.destroy());
    if (response.statusCode !== 204) {
      throw new ManagerError('failed', `a private etcd refused the journal's changes: ${refusal.trim()}`);
    }
    // A linearizable read could still come before the proposal's commit. A later entry of the log cannot.
    await untilApplied(() => client.alarms({ signal, timeoutMs: BATCH_TIMEOUT_MS }));
    const { revision } = await client.status({ signal, timeoutMs: BATCH_TIMEOUT_MS });
    if (revision !== last) throw diverged(last, `it is at revision ${revision} instead`);
  };
}

/** Listing alarms goes through the log. etcd gives up on it after five seconds, which one huge revision can outlast. */
async function untilApplied(throughLog: () => Promise<unknown>): Promise<void> {
  const deadlineMs = Date.now() + BATCH_TIMEOUT_MS;
  for (;;) {
    try {
      await throughLog();
      return;
    } catch (error) {
      if (!/timed out|too many requests/.test(String(error)) || Date.now() > deadlineMs) throw error;
    }
  }
}
