import { readFileSync } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { sleep, type Clock } from '../runtime/clock.js';
import { hasCode, ignoring, ManagerError } from '../runtime/errors.js';

/** A pid alone may pass to another process; with the start time it names one. */
export interface ProcessId {
  pid: number;
  startTicks: string;
}

export interface FoundEtcd extends ProcessId {
  /** As that process sees it, which may be in another mount namespace. */
  dataDir: string;
  env: Record<string, string>;
}

/** A variable that marks an etcd as a scratch one, and names its socket directory. */
export const SCRATCH_MARK = 'MANAGER_SCRATCH_DIR';

const EXIT_POLL_MS = 10;
const KILL_WAIT_MS = 30_000;

/** Undefined once the process is dead. Synchronous, as /proc never waits for a disk and this is polled. */
export function identify(pid: number): ProcessId | undefined {
  let line: string;
  try {
    line = readFileSync(`/proc/${pid}/stat`, 'utf8');
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ESRCH')) return undefined;
    throw error;
  }
  const fields = line.slice(line.lastIndexOf(')') + 2).split(' ');
  const [state, threads, startTicks = ''] = [fields[0], fields[17], fields[19]];
  // A zombie's ports and locks are free only when its last thread has gone.
  return (state === 'Z' || state === 'X') && Number(threads) <= 1 ? undefined : { pid, startTicks };
}

export function isAlive({ pid, startTicks }: ProcessId): boolean {
  return identify(pid)?.startTicks === startTicks;
}

/** Every live etcd that this user may look into, oldest first. */
export async function findEtcds(): Promise<FoundEtcd[]> {
  const found: FoundEtcd[] = [];
  for (const name of await readdir('/proc')) {
    if (!/^\d+$/.test(name)) continue;
    const etcd = await inspect(Number(name)).catch(ignoring('ENOENT', 'ESRCH', 'EACCES', 'EPERM'));
    if (etcd) found.push(etcd);
  }
  return found.sort((a, b) => Number(a.startTicks) - Number(b.startTicks));
}

export async function isEtcdRunningOn(dataDir: string): Promise<boolean> {
  for (const etcd of await findEtcds()) if (await sameDirectory(etcd.dataDir, dataDir)) return true;
  return false;
}

async function inspect(pid: number): Promise<FoundEtcd | undefined> {
  if (readFileSync(`/proc/${pid}/comm`, 'utf8') !== 'etcd\n') return undefined;
  const id = identify(pid);
  const pairs = async (file: string): Promise<Record<string, string>> => {
    const entries = (await readFile(`/proc/${pid}/${file}`, 'utf8')).split('\0');
    return Object.fromEntries(entries.map((entry) => entry.split(/=(.*)/s, 2) as [string, string]));
  };
  const env = await pairs('environ');
  const dataDir = (await pairs('cmdline'))['--data-dir'] ?? env.ETCD_DATA_DIR;
  return id && dataDir ? { ...id, dataDir, env } : undefined;
}

/** Whether both paths exist and are one directory, whatever links and mounts lead there. */
export async function sameDirectory(one: string, other: string): Promise<boolean> {
  const [a, b] = await Promise.all(
    [one, other].map((file) => stat(file, { bigint: true }).catch(() => undefined)),
  );
  return a !== undefined && a.dev === b?.dev && a.ino === b.ino;
}

/** SIGTERM, then SIGKILL after the grace. Returns only when the process is dead. */
export async function terminate(id: ProcessId, graceMs: number, clock: Clock): Promise<void> {
  if (graceMs > 0 && (await diesOf('SIGTERM', id, graceMs, clock))) return;
  if (await diesOf('SIGKILL', id, KILL_WAIT_MS, clock)) return;
  throw new ManagerError('failed', `etcd (pid ${id.pid}) is still there after SIGKILL`, {
    hint: 'its disk may be hanging; see the kernel log',
  });
}

async function diesOf(signal: NodeJS.Signals, id: ProcessId, waitMs: number, clock: Clock): Promise<boolean> {
  try {
    if (isAlive(id)) process.kill(id.pid, signal);
  } catch (error) {
    if (!hasCode(error, 'ESRCH')) throw error;
  }
  const deadlineMs = clock.monotonicMs() + waitMs;
  while (isAlive(id)) {
    if (clock.monotonicMs() >= deadlineMs) return false;
    await sleep(clock, EXIT_POLL_MS);
  }
  return true;
}
