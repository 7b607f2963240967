import { listOf } from '../../cluster/phrases.js';
import type {
  PrefixRestore,
  RestorePrefixReply,
  RestorePrefixRequest,
} from '../../generated/etcdmanager/v1/backup.js';
import { ManagerError, messageOf } from '../../runtime/errors.js';
import type { Log } from '../../runtime/log.js';
import type { JobOptions } from '../../node/backup-runner.js';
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

export interface PrefixTools extends BackupTools {
  /** Takes the safety backup, and gives its name and a revision that it holds. */
  backUp(options: JobOptions): Promise<{ name: string; revision: bigint }>;
  pin(...names: string[]): void;
  log: Log;
}

/** Sends the plan. Unless that is all, it takes a backup, writes the keys that differ and sends what it did. */
export async function restorePrefix(
  tools: PrefixTools,
  request: RestorePrefixRequest,
  caller: Requester<RestorePrefixReply>,
): Promise<void> {
  const { target, dryRun } = request;
  const prefixes = prefixesOf(request);
  if (parseTarget(target).kind === 'live') {
    throw new ManagerError('usage', 'the running cluster cannot be restored from itself', {
      hint: 'name a backup, a revision or a time',
    });
  }
  const { signal } = caller;
  const copy = async (from: OpenTarget, options: CopyPrefixOptions): Promise<PrefixRestore> => {
    const named = { created: [] as Buffer[], overwritten: [] as Buffer[] };
    const counts = { created: 0, overwritten: 0, unchanged: 0, liveOnly: 0, newer: 0 };
    for (const prefix of prefixes) {
      const found = await copyPrefix(from, liveClient(tools), prefix, {
        ...options,
        signal,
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
  };
  await withTarget(await findTarget(tools, target, caller), async (from) => {
    caller.step('comparing keys');
    const plan = await copy(from, { dryRun: true });
    const what = `${listOf(prefixes.map(quotedKey))} from ${from.resolved.description}`;
    await caller.send({ plan });
    if (dryRun || plan.created + plan.overwritten === 0) return;

    const { name: safetyBackup, revision } = await tools
      .backUp({ onProgress: caller.step('taking a backup first'), signal })
      .catch((cause: unknown) => {
        const message = `no key was written, as the backup before the restore failed: ${messageOf(cause)}`;
        throw new ManagerError('failed', message, { hint: 'mend the store, and try again', cause });
      });
    caller.step('writing keys');
    const copied = await copy(from, { keepAfter: revision }).catch((cause: unknown) => {
      const before = `backup ${safetyBackup} holds the keys as they were before`;
      // The caller may have left.
      tools.log.error(`restoring ${what} failed: ${messageOf(cause)}; ${before}`);
      throw new ManagerError('failed', messageOf(cause), {
        hint: `run it again to write the rest; ${before}`,
        cause,
      });
    });
    const outcome = { ...copied, safetyBackup };
    tools.log.info(`restored ${what}: ${outcome.created} keys created, ${outcome.overwritten} overwritten`);
    await caller.send({ outcome });
  });
}

/** In their order, with each that another covers replaced by that one, so that no key is counted twice. */
function prefixesOf({ prefix, prefixes }: RestorePrefixRequest): Buffer[] {
  const all = prefix.length > 0 || prefixes.length === 0 ? [prefix, ...prefixes] : prefixes;
  if (all.length > MOST_PREFIXES)
    throw new ManagerError('usage', `a restore takes at most ${MOST_PREFIXES} prefixes`);
  for (const each of all) checkPrefix(each);
  const widestCovering = (key: Buffer): number => {
    const covering = all.filter((other) => other.equals(key.subarray(0, other.length)));
    return all.indexOf(covering.reduce((a, b) => (b.length < a.length ? b : a)));
  };
  return [...new Set(all.map(widestCovering))].flatMap((at) => all[at] ?? []);
}
