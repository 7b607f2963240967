import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import type { Clock } from '../runtime/clock.js';
import {
  findEtcds,
  identify,
  isAlive,
  sameDirectory,
  SCRATCH_MARK,
  type FoundEtcd,
  type ProcessId,
} from './processes.js';
import type { EtcdSettings } from './settings.js';

/** A member's etcd, whether this daemon spawned it or an earlier one did. */
export interface MemberProcess extends ProcessId {
  /** Of the settings it started with. Undefined if some other program started it. */
  settingsHash: string | undefined;
  /** What it was started with, and so where it listens, whatever the settings now say. */
  env: Record<string, string>;
  /** Resolves with how it ended, as far as that is known. */
  exited: Promise<string>;
  unwatch(): void;
}

/** The process carries its own hash, so no crash can part the two. */
export const HASH_MARK = 'MANAGER_SETTINGS_HASH';
/** Only a parent is told of an exit, so an adopted process is polled. */
const ADOPTED_POLL_MS = 150;

/** Starts etcd in a session of its own. Its working directory marks it as this volume's. */
export async function spawnMember(
  program: string,
  { args, env }: EtcdSettings,
  { runDir, logFd, settingsHash }: { runDir: string; logFd: number; settingsHash: string },
): Promise<MemberProcess> {
  const child = spawn(program, args, {
    cwd: runDir,
    env: { ...env, [HASH_MARK]: settingsHash },
    detached: true,
    stdio: ['ignore', logFd, logFd],
  });
  const exited = new Promise<string>((resolve) =>
    child.once('exit', (code, signal) => resolve(signal ? `killed by ${signal}` : `exit status ${code}`)),
  );
  await once(child, 'spawn');
  const pid = Number(child.pid);
  const startTicks = identify(pid)?.startTicks ?? '';
  return { pid, startTicks, settingsHash, env, exited, unwatch: () => child.unref() };
}

export function adoptMember(found: FoundEtcd, clock: Clock): MemberProcess {
  let cancel = (): void => {};
  const exited = new Promise<string>((resolve) => {
    const poll = (): void => {
      if (seemsAlive(found)) cancel = clock.after(ADOPTED_POLL_MS, poll);
      else resolve('it ended with no error in its log');
    };
    poll();
  });
  const { pid, startTicks, env } = found;
  return { pid, startTicks, settingsHash: env[HASH_MARK], env, exited, unwatch: () => cancel() };
}

/** Failing to look, as when this daemon is out of file descriptors, is not a death. */
function seemsAlive(id: ProcessId): boolean {
  try {
    return isAlive(id);
  } catch {
    return true;
  }
}

/** The etcd that serves `dataDir`, and any other that was started from `runDir` or has that data open. */
export async function findMembers(
  runDir: string,
  dataDir: string | undefined,
): Promise<{ serving: FoundEtcd | undefined; strays: FoundEtcd[] }> {
  let serving: FoundEtcd | undefined;
  const strays: FoundEtcd[] = [];
  for (const etcd of await findEtcds()) {
    const startedHere = await sameDirectory(`/proc/${etcd.pid}/cwd`, runDir);
    // An equal path proves nothing alone: another container may have its own directory there.
    const onData =
      dataDir !== undefined &&
      ((startedHere && etcd.dataDir === path.resolve(dataDir)) ||
        (await sameDirectory(seenBy(etcd), dataDir)));
    if (onData && !serving && !etcd.env[SCRATCH_MARK]) serving = etcd;
    else if (onData || startedHere) strays.push(etcd);
  }
  return { serving, strays };
}

function seenBy({ pid, dataDir }: FoundEtcd): string {
  return `/proc/${pid}/${path.isAbsolute(dataDir) ? 'root' : 'cwd'}/${dataDir}`;
}
