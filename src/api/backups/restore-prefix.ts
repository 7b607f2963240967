import { listOf } from '../../cluster/phrases.js';
import type {
  PrefixRestore,
  RestorePrefixReply,
  RestorePrefixRequest,
} from '../../generated/etcdmanager/v1/backup.js';
import type { DataWork } from '../../member/data-work.js';
import type { JobControls } from '../../member/jobs.js';
import { invalid, ManagerError } from '../../runtime/errors.js';
import {
  checkPrefix,
  copyGroups,
  copyPrefix,
  type CopyPrefixOptions,
  type PrefixCopy,
} from '../../snapshot/copy-prefix.js';
import { quotedKey } from '../../snapshot/key-text.js';
import { liveClient, type OpenTarget, type BackupTools } from './open-target.js';
import type { Requester } from './replies.js';
import { withSource, writeFrom, type Asker, type Written } from './key-operation.js';

const NAMED_KEYS = 1000;
const MOST_PREFIXES = 1000;

/** The prefixes stand in the record, which every daemon copies. */
const MOST_PREFIX_BYTES = 100_000;
const NAMED_PREFIXES = 5;

interface Scope {
  keys: Buffer[];
  prefixes: Buffer[];
  onlyMissing: boolean | undefined;
}

/** Sends the plan. Unless that is all, it has the leader begin the operation, and sends how that ended. */
export async function restorePrefix(
  tools: BackupTools,
  asker: Asker,
  request: RestorePrefixRequest,
  caller: Requester<RestorePrefixReply>,
): Promise<void> {
  const scope = scopeOf(request);
  await withSource(tools, asker, request.target, caller, async (from, write) => {
    caller.step('comparing keys');
    const plan = await copyScope(tools, from, scope, { dryRun: true, signal: caller.signal });
    await caller.send({ plan });
    if (request.dryRun || plan.created + plan.overwritten === 0) return;
    const encoded = (keys: Buffer[]): string[] => keys.map((key) => key.toString('base64'));
    const written = await write({
      ...scope,
      keys: encoded(scope.keys),
      prefixes: encoded(scope.prefixes),
      label: `${describe(scope)} from ${from.resolved.description}`,
    });
    if (written)
      await caller.send({ outcome: { ...plan, createdKeys: [], overwrittenKeys: [], ...written } });
  });
}

/** The operation's job. */
export function writeKeys(
  tools: BackupTools,
  { target, keys = [], prefixes, onlyMissing, undelete, keepAfter }: Parameters<DataWork['writeKeys']>[0],
  { signal }: JobControls,
): Promise<Written> {
  return writeFrom(tools, target, signal, async (from) => {
    if (undelete) {
      const { writeUndeleted } = await import('../../kubernetes/undelete/write.js');
      return writeUndeleted(from, liveClient(tools), undelete, { signal });
    }
    const decoded = (texts: string[]): Buffer[] => texts.map((text) => Buffer.from(text, 'base64'));
    const scope = { keys: decoded(keys), prefixes: decoded(prefixes), onlyMissing };
    return copyScope(tools, from, scope, { keepAfter, signal });
  });
}

async function copyScope(
  tools: BackupTools,
  from: OpenTarget,
  { keys, prefixes, onlyMissing }: Scope,
  given: CopyPrefixOptions,
): Promise<PrefixRestore> {
  const named = { created: [] as Buffer[], overwritten: [] as Buffer[] };
  const counts = { created: 0, overwritten: 0, unchanged: 0, liveOnly: 0, newer: 0 };
  const options: CopyPrefixOptions = {
    ...given,
    onlyMissing,
    onWrite: (key, how) => named[how].length < NAMED_KEYS && named[how].push(Buffer.from(key)),
  };
  const add = (found: PrefixCopy, where: string): void => {
    // One mistyped key or prefix must not hide among the others.
    if (options.dryRun && found.created + found.overwritten + found.unchanged === 0) {
      throw new ManagerError(
        'not-found',
        `there is no key to restore ${where} from ${from.resolved.description}`,
        {
          hint: '`etcd-manager-ctl backup log --prefix P --deletes` shows the revision that deleted them; restore to the one before',
        },
      );
    }
    for (const kind of Object.keys(counts) as (keyof PrefixCopy)[]) counts[kind] += found[kind];
  };
  for (const key of keys)
    add(await copyGroups(from, liveClient(tools), [[key]], options), `at ${quotedKey(key)}`);
  for (const prefix of prefixes)
    add(await copyPrefix(from, liveClient(tools), prefix, options), `under ${quotedKey(prefix)}`);
  return {
    from: from.resolved,
    ...counts,
    createdKeys: named.created,
    overwrittenKeys: named.overwritten,
    safetyBackup: '',
  };
}

function describe({ keys, prefixes, onlyMissing }: Scope): string {
  const some = (all: Buffer[], noun: string): string =>
    all.length > NAMED_PREFIXES ? `${all.length} ${noun}` : listOf(all.map(quotedKey));
  const parts = [
    keys.length > 0 && some(keys, 'keys'),
    prefixes.length > 0 && `the keys under ${some(prefixes, 'prefixes')}`,
  ];
  return `${onlyMissing ? 'what is missing of ' : ''}${parts.filter(Boolean).join(' and ')}`;
}

/** In their order, with whatever a prefix covers replaced by that prefix, so that no key is counted twice. */
function scopeOf({ prefix, prefixes, keys, onlyMissing }: RestorePrefixRequest): Scope {
  const all = prefix.length > 0 || prefixes.length + keys.length === 0 ? [prefix, ...prefixes] : prefixes;
  if (all.length + keys.length > MOST_PREFIXES || Buffer.concat([...all, ...keys]).length > MOST_PREFIX_BYTES)
    throw invalid(
      `a restore takes at most ${MOST_PREFIXES} prefixes and keys, of ${MOST_PREFIX_BYTES} bytes in all`,
    );
  for (const each of all) checkPrefix(each);
  const covering = (key: Buffer): Buffer[] =>
    all.filter((other) => other.equals(key.subarray(0, other.length)));
  const widestCovering = (key: Buffer): Buffer =>
    covering(key).reduce((a, b) => (b.length < a.length ? b : a));
  return {
    keys: keys.filter(
      (key, at) => covering(key).length === 0 && keys.findIndex((other) => other.equals(key)) === at,
    ),
    prefixes: [...new Set(all.map(widestCovering))],
    onlyMissing,
  };
}
