import { prefixDetailsSchema, RESTORE_PREFIX } from '../../cluster/operations/restore-prefix/kind.js';
import { requireRoomFor } from '../../cluster/operations/table.js';
import { listOf } from '../../cluster/phrases.js';
import type { PrefixWish } from '../../cluster/operations/restore-prefix/kind.js';
import type {
  PrefixRestore,
  RestorePrefixReply,
  RestorePrefixRequest,
} from '../../generated/etcdmanager/v1/backup.js';
import type { DataWork } from '../../member/data-work.js';
import type { JobControls } from '../../member/jobs.js';
import type { ClusterNode } from '../../node/cluster-node.js';
import { sleep, type Clock } from '../../runtime/clock.js';
import { ManagerError } from '../../runtime/errors.js';
import {
  checkPrefix,
  copyPrefix,
  type CopyPrefixOptions,
  type PrefixCopy,
} from '../../snapshot/copy-prefix.js';
import { quotedKey } from '../../snapshot/key-text.js';
import { findTarget, liveClient, withTarget, type OpenTarget, type BackupTools } from './open-target.js';
import type { Requester } from './replies.js';
import { parseTarget } from './target.js';

const NAMED_KEYS = 1000;
const MOST_PREFIXES = 1000;

/** The prefixes stand in the record, which every daemon copies. */
const MOST_PREFIX_BYTES = 100_000;
const NAMED_PREFIXES = 5;
const LOOK_MS = 50;

interface Asker {
  node: Pick<ClusterNode, 'askLeader' | 'member'>;
  /** This daemon's name. */
  writer: string;
  by: string;
  clock: Clock;
}

/** The target that a request has open, so that the job need not open it again if it runs here. Requests take turns. */
const loans = new WeakMap<
  BackupTools['store'],
  { from: OpenTarget; isInUse?: boolean; copied?: PrefixRestore }
>();

/** Sends the plan. Unless that is all, it has the leader begin the operation, and sends how that ended. */
export async function restorePrefix(
  tools: BackupTools,
  { node, writer, by, clock }: Asker,
  request: RestorePrefixRequest,
  caller: Requester<RestorePrefixReply>,
): Promise<void> {
  const prefixes = prefixesOf(request);
  if (parseTarget(request.target).kind === 'live') {
    throw new ManagerError('usage', 'the running cluster cannot be restored from itself', {
      hint: 'name a backup, a revision or a time',
    });
  }
  requireRoomFor(RESTORE_PREFIX, { record: node.member.record, daemons: [] });
  const backups: string[] = [];
  const pin = (...names: string[]): void => {
    backups.push(...names);
    tools.pin?.(...names);
  };
  await withTarget(await findTarget({ ...tools, pin }, request.target, caller), async (from) => {
    caller.step('comparing keys');
    const plan = await copyPrefixes(tools, from, prefixes, { dryRun: true, signal: caller.signal });
    await caller.send({ plan });
    if (request.dryRun || plan.created + plan.overwritten === 0) return;
    const loan: NonNullable<ReturnType<typeof loans.get>> = { from };
    loans.set(tools.store, loan);
    try {
      const names =
        prefixes.length > NAMED_PREFIXES ? `${prefixes.length} prefixes` : listOf(prefixes.map(quotedKey));
      const wish: PrefixWish = {
        target: from.resolved.target,
        prefixes: prefixes.map((prefix) => prefix.toString('base64')),
        label: `the keys under ${names} from ${from.resolved.description}`,
        backups,
        writer,
      };
      const id = await node.askLeader({ kind: RESTORE_PREFIX.kind, request: wish, by });
      // The operation goes on without a caller that leaves.
      for (; !caller.signal.aborted || loan.isInUse; await sleep(clock, LOOK_MS)) {
        caller.step(loan.isInUse || loan.copied ? 'writing keys' : 'taking a backup first');
        const outcome = node.member.record?.outcomes.find((each) => each.id === id);
        if (!outcome) continue;
        if (outcome.result !== 'done')
          throw new ManagerError('failed', outcome.message, { hint: outcome.advice[0] });
        const named = loan.copied ?? { ...plan, createdKeys: [], overwrittenKeys: [] };
        return await caller.send({ outcome: { ...named, ...prefixDetailsSchema.parse(outcome.details) } });
      }
    } finally {
      loans.delete(tools.store);
    }
  });
}

/** The operation's job. */
export async function writeKeys(
  tools: BackupTools,
  { target, prefixes, keepAfter }: Parameters<DataWork['writeKeys']>[0],
  { signal }: JobControls,
): Promise<PrefixCopy> {
  const keys = prefixes.map((prefix) => Buffer.from(prefix, 'base64'));
  const write = (from: OpenTarget): Promise<PrefixRestore> =>
    copyPrefixes(tools, from, keys, { keepAfter, signal });
  const loan = loans.get(tools.store);
  if (loan?.from.resolved.target !== target)
    return countsOf(
      await withTarget(await findTarget(tools, target, { signal, step: () => () => {} }), write),
    );
  loan.isInUse = true;
  loan.copied = await write(loan.from).finally(() => (loan.isInUse = false));
  return countsOf(loan.copied);
}

function countsOf({ created, overwritten, unchanged, liveOnly, newer }: PrefixCopy): PrefixCopy {
  return { created, overwritten, unchanged, liveOnly, newer };
}

async function copyPrefixes(
  tools: BackupTools,
  from: OpenTarget,
  prefixes: Buffer[],
  options: CopyPrefixOptions,
): Promise<PrefixRestore> {
  const named = { created: [] as Buffer[], overwritten: [] as Buffer[] };
  const counts = { created: 0, overwritten: 0, unchanged: 0, liveOnly: 0, newer: 0 };
  for (const prefix of prefixes) {
    const found = await copyPrefix(from, liveClient(tools), prefix, {
      ...options,
      onWrite: (key, how) => named[how].length < NAMED_KEYS && named[how].push(Buffer.from(key)),
    });
    // One mistyped prefix must not hide among the others.
    if (options.dryRun && found.created + found.overwritten + found.unchanged === 0) {
      const message = `there is no key to restore under ${quotedKey(prefix)} from ${from.resolved.description}`;
      throw new ManagerError('not-found', message, {
        hint: '`etcd-manager-ctl backup log --prefix P --deletes` shows the revision that deleted them; restore to the one before',
      });
    }
    for (const kind of Object.keys(counts) as (keyof PrefixCopy)[]) counts[kind] += found[kind];
  }
  return {
    from: from.resolved,
    ...counts,
    createdKeys: named.created,
    overwrittenKeys: named.overwritten,
    safetyBackup: '',
  };
}

/** In their order, with each that another covers replaced by that one, so that no key is counted twice. */
function prefixesOf({ prefix, prefixes }: RestorePrefixRequest): Buffer[] {
  const all = prefix.length > 0 || prefixes.length === 0 ? [prefix, ...prefixes] : prefixes;
  if (all.length > MOST_PREFIXES || Buffer.concat(all).length > MOST_PREFIX_BYTES)
    throw new ManagerError(
      'usage',
      `a restore takes at most ${MOST_PREFIXES} prefixes, of ${MOST_PREFIX_BYTES} bytes in all`,
    );
  for (const each of all) checkPrefix(each);
  const widestCovering = (key: Buffer): number => {
    const covering = all.filter((other) => other.equals(key.subarray(0, other.length)));
    return all.indexOf(covering.reduce((a, b) => (b.length < a.length ? b : a)));
  };
  return [...new Set(all.map(widestCovering))].flatMap((at) => all[at] ?? []);
}
