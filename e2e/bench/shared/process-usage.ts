import { readdirSync, readFileSync } from 'node:fs';

/** Resident memory, now or at its highest so far. */
export function residentMb(pid: number, which: 'now' | 'peak' = 'now'): number {
  const field = which === 'now' ? /^VmRSS:\s+(\d+)/m : /^VmHWM:\s+(\d+)/m;
  return (Number(field.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) * 1024) / 1e6;
}

/** The time that the process's threads have spent on a core. */
export function cpuSeconds(pid: number): number {
  const nanosecondsOf = (task: string) =>
    parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8'));
  return readdirSync(`/proc/${pid}/task`).reduce((sum, task) => sum + nanosecondsOf(task), 0) / 1e9;
}
