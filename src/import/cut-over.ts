import { minorOf } from '../cluster/spec.js';
import { callEtcd } from '../etcd/calls.js';
import type { EtcdClient } from '../etcd/client.js';
import { COMPACTED } from '../etcd/hash.js';
import { ignoring, refused } from '../runtime/errors.js';
import { diverged } from '../journal/guarded-txn.js';
import { grantedTtl, LOOKUPS_AT_ONCE } from '../journal/lease-ttls.js';
import { endOfPrefix } from '../snapshot/keys.js';
import { listLeases } from '../snapshot/lease-keeper.js';
import type { Replicator } from './replicator.js';
import { verifyAt, type Verified } from './verify.js';

export interface CutOverOptions {
  /** From `verifyBulk`. Without it the whole copy is compared during the pause. */
  verified?: Verified | undefined;
  /** How long the source must have had no write. 0 for one that is frozen. */
  quietMs: number;
  /** The only limit on the wait for quiet. */
  signal?: AbortSignal | undefined;
}

const ZERO = Buffer.from([0]);
const TRIM_TIMEOUT_MS = 10 * 60_000;

/**
 * Waits for the source to be quiet, proves the copy equal to it, and halts the replicator, whose leases stay alive
 * until `stop`. Returns the source's last revision that the target holds.
 */
export async function finishFollowing(replicator: Replicator, options: CutOverOptions): Promise<Verified> {
  const { quietMs, signal } = options;
  let { verified } = options;
  do {
    verified = await verifyAt(replicator.options, await replicator.quiet(quietMs, signal), verified, signal);
    await copyKeylessLeases(replicator, signal);
    await replicator.caughtUp(signal);
  } while (replicator.progress().changedRevision > verified.revision);
  await replicator.halt();
  const { appliedRevision, changedRevision } = replicator.progress();
  if (changedRevision > verified.revision) {
    throw refused(
      `the source took a write, at revision ${changedRevision}, as the cut-over ended`,
      "stop the source's clients or use --freeze, and cut over again",
    );
  }
  // A lease that ran out here adds a revision, which no replay runs into while the source is still.
  const revision = await replicator.options.target.linearizableRevision({ signal });
  if (revision !== appliedRevision) throw diverged(appliedRevision, `it is at revision ${revision} instead`);
  return { ...verified, revision };
}

/**
 * Drops every key outside the prefix, with its history. The keys that stay keep their revisions. The target can follow
 * no more after this, so record that first. Repeating it is harmless.
 */
export async function trimToPrefix(target: EtcdClient, prefix: string, signal?: AbortSignal): Promise<void> {
  if (prefix === '') return;
  const start = Buffer.from(prefix);
  const call = { signal, timeoutMs: TRIM_TIMEOUT_MS };
  await callEtcd(target, 'KV.DeleteRange', { key: ZERO, range_end: start }, call);
  await callEtcd(target, 'KV.DeleteRange', { key: endOfPrefix(start), range_end: ZERO }, call);
  const request = { revision: String(await target.linearizableRevision({ signal })) };
  await callEtcd(target, 'KV.Compact', request, call).catch(ignoring(COMPACTED));
}

/** A client may hold a lease that it has put no key under yet, which no watch shows. 3.2 cannot list them. */
function copyKeylessLeases({ options, leases }: Replicator, signal: AbortSignal | undefined): Promise<void> {
  return options.source.use(async (client) => {
    if (options.prefix || minorOf((await client.status({ signal })).version) < 3) return;
    const held = new Set(leases.held);
    const lacking = (await listLeases(client, signal)).filter((id) => !held.has(id));
    for (let at = 0; at < lacking.length; at += LOOKUPS_AT_ONCE) {
      const ask = async (id: bigint) => [id, (await grantedTtl(client, id)) ?? 0] as const;
      const ttls = await Promise.all(lacking.slice(at, at + LOOKUPS_AT_ONCE).map(ask));
      await leases.grant(new Map(ttls.filter(([, ttl]) => ttl > 0)), signal);
    }
  }, signal);
}
