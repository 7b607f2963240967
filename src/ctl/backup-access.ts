import { once } from 'node:events';
import { tmpdir } from 'node:os';
import type { MethodDefinition } from '@grpc/grpc-js';
import type { BackupTools } from '../api/backups/open-target.js';
import { repliesOf, type Requester } from '../api/backups/replies.js';
import { untilStalled } from '../runtime/deadline.js';
import { ETCD_LARGEST_QUOTA_BYTES } from '../snapshot/snapshot-limit.js';
import { Binaries } from '../etcd/binaries.js';
import type { Progress } from '../generated/etcdmanager/v1/backup.js';
import type { Archive } from '../archive/archive.js';
import { ARCHIVE_OPTIONS } from './command.js';
import type { Context } from './context.js';
import type { DaemonClient } from './daemon-client.js';
import { StepProgress } from './output/step-progress.js';

export interface ScratchFlags {
  'etcd-bin-dir'?: string | undefined;
  'work-dir'?: string | undefined;
}

type WithProgress = { progress?: Progress | undefined };

/** Works through a daemon, or through the store where none answers, none has that store, or the work is to be done here. */
export async function throughDaemonOrStore<T>(
  context: Context,
  options: ScratchFlags,
  ask: (daemon: DaemonClient) => Promise<T>,
  use: (store: Archive) => Promise<T>,
): Promise<T> {
  const here = async (): Promise<T> => use(await (await import('./open-archive.js')).openArchive(context));
  const hasOwnKeys = ARCHIVE_OPTIONS.some((name) => context.options[name]?.length);
  if (options['etcd-bin-dir'] ?? options['work-dir'] ?? hasOwnKeys) return here();
  return context.daemonOrStore(ask, here, { storeWins: true });
}

export async function toolsHere(
  context: Context,
  options: ScratchFlags,
  store: Archive,
): Promise<BackupTools> {
  const binDir = options['etcd-bin-dir'] ?? (await context.host())?.etcdBinDir;
  return {
    store,
    binaries: new Binaries({ binDir, path: context.terminal.env.PATH ?? '' }),
    // Only the daemons know the cluster's quota.
    tuning: { quotaBytes: ETCD_LARGEST_QUOTA_BYTES, variables: {} },
    workDir: options['work-dir'] ?? tmpdir(),
    live: () => undefined,
  };
}

/** A job that a daemon or this process can run alike. `read` gets its replies, and may be called once for each. */
export function runJob<Request, Reply extends WithProgress, T>(
  context: Context,
  options: ScratchFlags,
  job: {
    method: MethodDefinition<Request, Reply>;
    request: NoInfer<Request>;
    here(tools: BackupTools, request: NoInfer<Request>, caller: Requester<NoInfer<Reply>>): Promise<void>;
    read(replies: AsyncIterable<NoInfer<Reply>>): Promise<T>;
  },
): Promise<T> {
  const signal = context.terminal.interrupted();
  const here = async (store: Archive): Promise<T> => {
    const tools = await toolsHere(context, options, store);
    const replies = repliesOf<Reply>(signal, (caller) => job.here(tools, job.request, caller));
    return job.read(showingProgress(context, replies, signal));
  };
  return throughDaemonOrStore(
    context,
    options,
    (daemon) => job.read(askDaemon(context, daemon, job.method, job.request, signal)),
    here,
  );
}

/** The daemon's replies, with the progress shown and left out. */
export function askDaemon<Request, Reply extends WithProgress>(
  context: Context,
  { channel }: DaemonClient,
  method: MethodDefinition<Request, Reply>,
  request: NoInfer<Request>,
  signal: AbortSignal,
): AsyncIterable<Reply> {
  const replies = untilStalled((signal) => channel.stream(method, request, { signal }), {
    what: `the answer from ${channel.endpoint}`,
    signal,
  });
  return showingProgress(context, replies, signal);
}

/** Reads to the end, since a job may yet fail or have to clean up, and gives the one part that it was for. */
export async function resultOf<Reply, Part extends keyof Reply>(
  replies: AsyncIterable<Reply>,
  part: Part,
): Promise<NonNullable<Reply[Part]>> {
  let result: Reply[Part] | undefined;
  for await (const reply of replies) result ??= reply[part];
  if (result === undefined || result === null) throw new Error(`the answer ended with no ${String(part)}`);
  return result;
}

export async function* showingProgress<Reply extends WithProgress>(
  context: Context,
  replies: AsyncIterable<Reply>,
  signal: AbortSignal,
): AsyncGenerator<Reply> {
  const shown = new StepProgress(context);
  const { stdout } = context.terminal;
  try {
    for await (const reply of replies) {
      if (reply.progress) shown.update(reply.progress);
      else {
        if (!('data' in reply && reply.data)) shown.finish();
        yield reply;
        // Node would keep in memory all that a pager has not read.
        if (stdout.writableNeedDrain) await once(stdout, 'drain', { signal }).catch(() => {});
      }
    }
    shown.finish();
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    shown.stop();
  }
}
