import { lstatSync, readdirSync } from 'node:fs';
import path from 'node:path';
import { residentMb } from '../bench/shared/process-usage.js';
import type { TestHost } from '../harness/host.js';

/**
 * How far the last quarter's median may be above the higher of the first two quarters'. The first is
 * warm-up, and a daemon holds more connections in a quarter in which it leads.
 */
const MOST_GROWTH = {
  'memory (MB)': 12,
  'memory, its own (MB)': 12,
  'memory, of mapped files (MB)': 12,
  'file descriptors': 8,
  "the daemon's files (MB)": 1,
};
/** These come and go with the host's membership, or rise by design until they are capped. */
const CEILINGS = {
  // Three files of etcd's log, and a small database.
  "etcd's data (MB)": 220,
  "etcd's output (MB)": 36,
  'data set aside (copies)': 3,
};
const FEWEST_SAMPLES = 24;

export type Usage = Record<keyof typeof MOST_GROWTH | keyof typeof CEILINGS, number>;

/** It throws if a file goes while it looks. */
export function usageOf({ daemon, dataDir }: TestHost): Usage {
  const files = readdirSync(dataDir, { recursive: true, encoding: 'utf8' });
  const mb = (pattern: RegExp) =>
    files
      .filter((file) => pattern.test(file))
      .reduce((sum, file) => sum + (lstatSync(path.join(dataDir, file)).blocks * 512) / 1e6, 0);
  return {
    'memory (MB)': residentMb(daemon.pid),
    'memory, its own (MB)': residentMb(daemon.pid, 'own'),
    'memory, of mapped files (MB)': residentMb(daemon.pid, 'files'),
    'file descriptors': readdirSync(`/proc/${daemon.pid}/fd`).length,
    "the daemon's files (MB)": mb(/^(?!data\/|data-trashcan\/|etcd-manager\/etcd\.log)/),
    "etcd's data (MB)": mb(/^data\//),
    'data set aside (copies)': files.filter((file) => /^data-trashcan\/[^/]+$/.test(file)).length,
    "etcd's output (MB)": mb(/^etcd-manager\/etcd\.log/),
  };
}

export function judgeFlatness(samples: Usage[]): { lines: string[]; violations: string[] } {
  if (samples.length < FEWEST_SAMPLES)
    return { lines: [`not judged: that takes ${FEWEST_SAMPLES} rounds`], violations: [] };
  const medianOf = (name: string, quarter: number) => {
    const part = samples.slice((samples.length * quarter) / 4, (samples.length * (quarter + 1)) / 4);
    return part.map((sample) => sample[name]).sort((a, b) => a - b)[part.length >> 1];
  };
  const findings = Object.entries(MOST_GROWTH).map(([name, most]) => {
    const medians = [0, 1, 2, 3].map((quarter) => medianOf(name, quarter));
    const line = `${name}, by quarter: ${medians.map((each) => +each.toFixed(1)).join(', ')}; may rise ${most}`;
    return { line, holds: medians[3] - Math.max(medians[0], medians[1]) <= most };
  });
  for (const [name, most] of Object.entries(CEILINGS)) {
    const peak = Math.max(...samples.map((sample) => sample[name]));
    findings.push({
      line: `${name}, at its highest: ${+peak.toFixed(1)}; may be ${most}`,
      holds: peak <= most,
    });
  }
  return {
    lines: findings.map(({ line }) => line),
    violations: findings.filter(({ holds }) => !holds).map(({ line }) => `not flat: ${line}`),
  };
}
