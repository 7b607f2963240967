import type { MemberUrls } from '../../src/cluster/membership.js';
import { PROTOCOL_LEVEL } from '../../src/cluster/releases.js';
import type { Report } from '../../src/cluster/report.js';

export const NOW_MS = Date.parse('2026-03-01T10:00:00Z');
export const TOKEN = 'token';
export const VERSION = '3.5.16';

/** etcd-a is member 1, etcd-b member 2, and so on. */
export function idOf(name: string): bigint {
  return BigInt(name.charCodeAt(name.length - 1) - 96);
}

export function urlsOf(host: string): MemberUrls {
  const at = (port: number) => [`https://${host}:${port}`];
  return { peer: at(2380), client: at(4001), quarantine: at(3994) };
}

export function blankReport(name: string, version: string, diskId = `disk-${name}`): Report {
  return {
    name,
    incarnation: `run-of-${name}`,
    level: PROTOCOL_LEVEL,
    wallMs: NOW_MS,
    urls: urlsOf(name),
    disk: { holds: 'nothing', diskId, pristine: true },
    process: { phase: 'stopped', failures: 0, removed: false, settingsStale: false },
    probe: { serving: false },
    busy: false,
    jobs: [],
    host: {
      endpoint: `${name}:3996`,
      daemonVersion: '1.0.0',
      etcdVersions: [version],
      certificates: [],
      warnings: [],
    },
  };
}

export function memberReport(name: string, version: string): Report {
  const blank = blankReport(name, version);
  const status = {
    clusterId: 77n,
    memberId: idOf(name),
    version,
    leaderId: 0n,
    isLearner: false,
    revision: 5000n,
    raftIndex: 9000n,
    appliedIndex: 9000n,
    dbSizeBytes: 2_000_000,
    dbInUseBytes: 1_500_000,
    alarms: [],
  };
  return {
    ...blank,
    disk: {
      holds: 'member',
      diskId: `disk-${name}`,
      token: TOKEN,
      etcdVersion: version,
      quarantined: false,
      cloned: false,
    },
    process: { ...blank.process, phase: 'running', pid: 100 },
    probe: { serving: false, status },
  };
}
