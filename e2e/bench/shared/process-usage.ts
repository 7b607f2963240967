import { readdirSync, readFileSync } from 'node:fs';

const FIELDS = {
  now: /^VmRSS:\s+(\d+)/m,
  peak: /^VmHWM:\s+(\d+)/m,
  own: /^RssAnon:\s+(\d+)/m,
  files: /^RssFile:\s+(\d+)/m,
};

/** Resident memory: now, at its highest so far, or one of its two parts: its own, and the files that it has mapped. */
export function residentMb(pid: number, which: keyof typeof FIELDS = 'now'): number {
  const field = FIELDS[which];
  return (Number(field.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) * 1024) / 1e6;
}

/** The time that the process's threads have spent on a core. */
export function cpuSeconds(pid: number): number {
  const nanosecondsOf = (task: string) =>
    parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8'));
  return readdirSync(`/proc/${pid}/task`).reduce((sum, task) => sum + nanosecondsOf(task), 0) / 1e9;
}
