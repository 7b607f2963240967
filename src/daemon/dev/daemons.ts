import { fork } from 'node:child_process';
import { addAbortListener, once } from 'node:events';
import { closeSync, existsSync, fstatSync, mkdirSync, openSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { findEtcds, type FoundEtcd, terminate } from '../../etcd/processes.js';
import { sleep, systemClock } from '../../runtime/clock.js';
import { ManagerError } from '../../runtime/errors.js';
import type { DevMember } from './layout.js';

const RESTART_MS = 1000;
const DOWN_POLL_MS = 250;
const STOP_LIMIT_MS = 20_000;
const LEFTOVER_GRACE_MS = 2000;

export interface DaemonLaunch {
  /** This program's own entry point. */
  program: string;
  args: string[];
  env: NodeJS.ProcessEnv;
}

/**
 * Runs one daemon until the signal aborts, and starts it again when it is killed, as systemd would.
 * Rejects if the daemon gives up by itself. Either way its etcd is stopped too, as it is while the host is down.
 */
export async function keepDaemon(
  member: DevMember,
  launch: DaemonLaunch,
  { signal, say }: { signal: AbortSignal; say: (text: string) => void },
): Promise<void> {
  try {
    while (!signal.aborted) {
      if (existsSync(member.downFile)) {
        await stopEtcds(member);
        say(`${member.name} is down until ${member.downFile} is deleted`);
        while (existsSync(member.downFile) && !signal.aborted) await sleep(systemClock, DOWN_POLL_MS, signal);
        continue;
      }
      const { code, logged } = await runOnce(member, launch, signal);
      if (signal.aborted || existsSync(member.downFile)) continue;
      if (code) {
        const [, message, hint] = /^error: (.*)(?:\nhint: +(.*))?/m.exec(logged()) ?? [];
        throw new ManagerError('failed', `${member.name} stopped: ${message ?? `exit status ${code}`}`, {
          hint: hint ?? `its log is ${member.logFile}`,
        });
      }
      say(`the daemon of ${member.name} ended; starting it again`);
      await sleep(systemClock, RESTART_MS, signal);
    }
  } finally {
    await stopEtcds(member);
  }
}

async function stopEtcds({ dir }: DevMember): Promise<void> {
  for (const etcd of await etcdsIn(dir)) await terminate(etcd, LEFTOVER_GRACE_MS, systemClock);
}

async function runOnce(
  member: DevMember,
  { program, args, env }: DaemonLaunch,
  signal: AbortSignal,
): Promise<{ code: number | null; logged: () => string }> {
  // Deleting a member's directory is how one tries a lost disk.
  mkdirSync(member.dir, { recursive: true, mode: 0o700 });
  const log = openSync(member.logFile, 'a', 0o600);
  const logStart = fstatSync(log).size;
  // Detached, so that Ctrl-C reaches only this process. If that is killed, the daemon sees the channel close.
  const child = fork(program, args, { env, detached: true, stdio: ['ignore', log, log, 'ipc'] });
  closeSync(log);
  let cancelKill = (): void => {};
  const stop = (): void => {
    child.kill('SIGTERM');
    cancelKill = systemClock.after(STOP_LIMIT_MS, () => child.kill('SIGKILL'));
  };
  using _stopping = addAbortListener(signal, stop);
  // A host that fails gives no warning.
  using _polling = setInterval(() => existsSync(member.downFile) && child.kill('SIGKILL'), DOWN_POLL_MS);
  const [code] = (await once(child, 'exit').finally(() => cancelKill())) as [number | null];
  return { code, logged: () => readFileSync(member.logFile).subarray(logStart).toString() };
}

/** The running etcds whose data is below a member's directory. */
export async function etcdsIn(memberDir: string): Promise<FoundEtcd[]> {
  return (await findEtcds()).filter(({ dataDir }) => dataDir.startsWith(memberDir + path.sep));
}
