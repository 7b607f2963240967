import type { Archive } from '../../archive/archive.js';
import { openBackup } from '../../archive/open-backup.js';
import { describePoint } from '../../cluster/journal-facts.js';
import { tokenOfSetAside } from '../../cluster/operations/restore/state.js';
import type { EtcdClient } from '../../etcd/client.js';
import type { ResolvedTarget } from '../../generated/etcdmanager/v1/backup.js';
import { ManagerError, refused } from '../../runtime/errors.js';
import { describeBackup } from '../../archive/catalog.js';
import { openMoment } from '../../journal/replay.js';
import { planOfNamed, resolveMoment } from '../../journal/resolve.js';
import type { KeyView } from '../../snapshot/keys.js';
import { type OpenOptions } from '../../snapshot/open-snapshot.js';
import type { Requester } from './replies.js';
import { parseTarget } from './target.js';

/** What it takes to open backups: a daemon's own, or the ctl's where it works through the store. */
export interface BackupTools extends Pick<OpenOptions, 'binaries' | 'tuning' | 'workDir'> {
  store: Archive;
  /** The running cluster, if it is in reach. */
  live(): EtcdClient | undefined;
  /** Keeps retention away from the backups that a target is made of. */
  pin?(...names: string[]): void;
}

export interface OpenTarget extends KeyView {
  resolved: ResolvedTarget;
  /** When the cluster was in this state. */
  timeMs: number;
  close(): Promise<void>;
}

/** Refuses a target that does not exist before anything is downloaded, and gives the function that opens it. */
export async function findTarget(
  tools: BackupTools,
  text: string,
  caller: Omit<Requester<never>, 'send'>,
): Promise<() => Promise<OpenTarget>> {
  const { store } = tools;
  const { signal } = caller;
  const target = parseTarget(text);
  if (target.kind === 'live') {
    const client = liveClient(tools);
    return async () => {
      const revision = await client.linearizableRevision({ signal });
      const description = `the running cluster at revision ${revision}`;
      const resolved = { target: 'live', description, revision, notes: [] };
      return { client, revision, resolved, timeMs: Date.now(), close: () => Promise.resolve() };
    };
  }
  if (target.kind === 'backup') {
    if (tokenOfSetAside(target.name) !== undefined) {
      throw refused(
        'data that is set aside can only be restored whole',
        'name the backup that was taken before that restore; `etcd-manager-ctl backup list` shows it',
      );
    }
    tools.pin?.(target.name);
    const {
      base: name,
      timeMs,
      notes,
    } = planOfNamed(store, await describeBackup(store, target.name, { signal }));
    return async () => {
      const onProgress = caller.step(`opening backup ${name}`);
      const opened = await openBackup({ ...tools, name, onProgress, signal });
      return { ...opened, timeMs, resolved: asBackup(name, opened.revision, notes) };
    };
  }
  const plan = await resolveMoment(store, target, { signal });
  tools.pin?.(plan.base, ...plan.fallbacks);
  return async () => {
    const opened = await openMoment({
      ...tools,
      plan,
      signal,
      onProgress: caller.step(`opening backup ${plan.base}`),
      onReplay: (figures) => caller.step('replaying the journal')(figures),
    });
    const { revision, snapshot } = opened;
    const { notes, timeMs } = plan;
    if (!plan.exact && revision === snapshot.revision)
      return { ...opened, timeMs, resolved: asBackup(plan.base, revision, notes) };
    const description = describePoint({ revision, timeMs });
    return { ...opened, timeMs, resolved: { target: String(revision), description, revision, notes } };
  };
}

export async function withTarget<T>(
  open: () => Promise<OpenTarget>,
  use: (opened: OpenTarget) => Promise<T>,
): Promise<T> {
  const opened = await open();
  try {
    return await use(opened);
  } finally {
    await opened.close();
  }
}

export function liveClient(tools: BackupTools): EtcdClient {
  const client = tools.live();
  if (client) return client;
  throw new ManagerError('unavailable', 'the running cluster cannot be reached', {
    hint: 'give --endpoint of a daemon whose member is serving',
  });
}

export function asBackup(name: string, revision: bigint, notes: string[]): ResolvedTarget {
  return { target: name, description: `backup ${name} (revision ${revision})`, revision, notes };
}
