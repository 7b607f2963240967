import type { ITxnResponse } from 'etcd3';
import type { EtcdClient } from '../../etcd/client.js';
import { ManagerError } from '../../runtime/errors.js';
import type { Change } from './change.js';
import { diverged, guardedTxns } from './guarded-txn.js';
import { callEtcd } from '../../etcd/stubs.js';

const WIDEST_WINDOW = 32;
const TXN_TIMEOUT_MS = 120_000;

/**
 * Applies consecutive changes to a cluster that stands at the revision before them, and asserts each revision.
 * Several Txns are in flight at once, so that they share an fsync. One that overtakes another fails its guard,
 * writes nothing, and is sent again.
 */
export async function applyChanges(
  client: EtcdClient,
  changes: Change[],
  signal?: AbortSignal,
): Promise<void> {
  const txns = guardedTxns(changes);
  let window = 4;
  for (let at = 0, first; (first = txns[at]);) {
    const applied = first.revision - 1n;
    const flight = txns.slice(at, at + window).filter(({ waitsFor }) => waitsFor <= applied);
    const replies: Promise<ITxnResponse>[] = [];
    for (const { request } of flight) {
      const reply = callEtcd<ITxnResponse>(client, 'KV.Txn', request, { signal, timeoutMs: TXN_TIMEOUT_MS });
      reply.catch(() => {});
      replies.push(reply);
      // Requests that share a packet reach etcd's log in any order.
      if (replies.length < flight.length) await new Promise(setImmediate);
    }
    let done = 0;
    for (const [index, { succeeded, header }] of (await Promise.all(replies)).entries()) {
      const revision = first.revision + BigInt(index);
      if (!succeeded && index > 0) break;
      if (!succeeded && BigInt(header.revision) >= revision) {
        // It may be a Txn of ours that timed out and landed late, or the last leader's.
        throw new ManagerError(
          'unavailable',
          `revision ${revision} of the copy was written by another caller`,
        );
      }
      if (!succeeded || BigInt(header.revision) !== revision) {
        throw diverged(revision, `it is at revision ${header.revision} instead`);
      }
      done++;
    }
    at += done;
    window = Math.min(WIDEST_WINDOW, done === flight.length ? window * 2 : Math.max(done + 2, window >> 1));
  }
}
