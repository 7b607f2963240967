import type { ICompare, ITxnRequest } from 'etcd3';
import { ManagerError } from '../runtime/errors.js';
import type { RevisionChange, KeyEvent } from '../snapshot/revision-changes.js';

/**
 * One Txn for each of these consecutive changes, which writes only in its turn and only once. etcd cannot compare
 * its own revision, so the guard looks at what the revisions before did:
 *
 * - A put of key k at revision p is proven by mod(k) = p.
 * - After that come only deletes, so the key that the last of them removed existed all along, and its absence proves
 *   that delete. If one of them removed k itself, the proof of p is gone, and only the batch's order is left.
 */
export function guardedTxns(changes: RevisionChange[]): ITxnRequest[] {
  let lastPut: { key: Buffer; revision: bigint } | undefined;
  let lastDeleted: Buffer | undefined;
  return changes.map(({ revision, events }) => {
    const put = events.find(({ value }) => value);
    const own = put ?? events[0];
    const compare: ICompare[] = [];
    if (own) compare.push(modRevision(own.key, 'Less', revision));
    if (lastPut) compare.push(modRevision(lastPut.key, 'Equal', lastPut.revision));
    if (lastDeleted) compare.push(modRevision(lastDeleted, 'Equal', 0n));

    lastDeleted = put ? undefined : own?.key;
    if (put) {
      lastPut = { key: put.key, revision };
    } else if (lastPut && events.some(({ key }) => lastPut?.key.equals(key))) {
      lastPut = undefined;
    }
    return { compare, success: events.map(toOperation) };
  });
}

export function diverged(expected: bigint, found: string): ManagerError {
  return new ManagerError(
    'conflict',
    `the copy stopped matching its source at revision ${expected}: ${found}`,
    {
      hint: 'a lease may have expired there, or a client wrote to it; start again from a snapshot',
    },
  );
}

function modRevision(key: Buffer, result: 'Less' | 'Equal', revision: bigint): ICompare {
  return { key, target: 'Mod', result, mod_revision: String(revision) };
}

function toOperation({ key, value, lease }: KeyEvent): NonNullable<ITxnRequest['success']>[number] {
  if (!value) return { request_delete_range: { key } };
  return { request_put: lease ? { key, value, lease: String(lease) } : { key, value } };
}
