import type { Reading } from '../../../src/daemon/monitoring/reading.js';

export const MINUTE_MS = 60_000;
export const DAY_MS = 1440 * MINUTE_MS;
export const NAMES = ['etcd-a', 'etcd-b', 'etcd-c'];

/** What a daemon of a healthy cluster knows. etcd-a leads and has the backup duty. */
export function healthyReading(name: string, nowMs: number): Reading {
  const own = {
    nowMs,
    certificates: [{ kind: 'ca', path: '/pki/ca.crt', notAfterMs: 3650 * DAY_MS }],
    host: {
      name,
      leader: { name: 'etcd-a', term: 4 },
      membership: { etcdVersion: '3.5.16', quarantined: false },
      process: { phase: 'running', failures: 0 },
      probe: { serving: true, status: { dbSizeBytes: 1e8, dbInUseBytes: 6e7, alarms: [] } },
      quotaBytes: 2 ** 31,
      space: { bsize: 4096, blocks: 5e6, bavail: 4e6 },
    },
  };
  if (name !== 'etcd-a') return own;
  const status = {
    health: 'healthy',
    spec: { memberCount: 3 },
    members: NAMES.map((name) => ({ name, role: 'voter', healthy: true })),
    epoch: 1,
    revision: 77n,
    paused: false,
    waitingFor: '',
    warnings: [],
    pending: [],
    store: { reachable: true },
  };
  return {
    ...own,
    cluster: { status, atMs: nowMs },
    backups: {
      intervalMs: 15 * MINUTE_MS,
      drillIntervalMs: DAY_MS,
      newest: { takenMs: nowMs - (nowMs % (15 * MINUTE_MS)), sizeBytes: 1e7, keyCount: 900 },
      lastProven: { atMs: nowMs - DAY_MS },
      failures: 0,
      pruneErrorCount: 0,
    },
    journal: { intervalMs: 5000, gaps: [], lagRevisions: 0n, restorable: { from: { timeMs: 0 } } },
  };
}

/** Each sample of a page in Prometheus' text format, as `name{labels}` and its value. */
export function samplesOf(page: string): Map<string, number> {
  return new Map([...page.matchAll(/^(\w+\{.*\}) (\S+)$/gm)].map(([, series, value]) => [series, +value]));
}
