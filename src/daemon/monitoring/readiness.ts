import type { DaemonReading } from './reading.js';

/** Why clients must not be sent to this host; undefined if they may. */
export function whyNotReady(
  host: Pick<DaemonReading, 'membership' | 'process' | 'probe'>,
): string | undefined {
  const { membership, process, probe } = host;
  if (!membership) return 'this host holds no member';
  if (process.phase !== 'running') return 'etcd is not running';
  if (membership.quarantined) return 'clients are shut out';
  if (probe.status?.isLearner) return 'this member is catching up';
  return probe.serving ? undefined : 'etcd is starting or has no quorum';
}
