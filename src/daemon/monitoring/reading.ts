import type { StatsFs } from 'node:fs';
import { statfs } from 'node:fs/promises';
import type { BackupFacts } from '../../cluster/backup-facts.js';
import type { CertificateExpiry } from '../../cluster/certificate-expiry.js';
import type { ProcessState } from '../../cluster/etcd-facts.js';
import type { JournalFacts } from '../../cluster/journal-facts.js';
import type { Membership } from '../../cluster/membership.js';
import type { MirrorFacts } from '../../cluster/mirror-facts.js';
import type { Probe } from '../../cluster/report.js';
import { quotaBytesOf } from '../../etcd/settings.js';
import type { ClusterStatus } from '../../generated/etcdmanager/v1/status.js';
import { within } from '../../runtime/clock.js';
import type { DaemonContext } from '../context.js';
import type { RunningDaemon } from '../running-daemon.js';

/** What a daemon already knows. A scrape calls no peer, etcd or store, so it works in any outage. */
export interface Reading {
  nowMs: number;
  certificates: CertificateExpiry[];
  /** Absent while the daemon waits for its volume. */
  host?: DaemonReading | undefined;
  /** Only on the leader: its last pass. */
  cluster?: { status: ClusterStatus; atMs: number } | undefined;
  /** Only on the daemon with the backup duty. */
  backups?: BackupFacts | undefined;
  journal?: JournalFacts | undefined;
  mirror?: MirrorFacts | undefined;
}

export interface DaemonReading {
  name: string;
  leader: { name: string; term: number } | undefined;
  membership: Membership | undefined;
  process: ProcessState;
  probe: Probe;
  isStoreDisputed: boolean;
  quotaBytes: number;
  space: Pick<StatsFs, 'bsize' | 'blocks' | 'bavail'> | undefined;
}

const DISK_LIMIT_MS = 1000;

export function reader(
  context: DaemonContext,
  currentDaemon: () => RunningDaemon | undefined,
): () => Promise<Reading> {
  const { clock, certificates, options } = context;
  // A call to a hung disk holds one of Node's four file threads, so there is never a second.
  let measuring: Promise<StatsFs | undefined> | undefined;

  return async () => {
    const daemon = currentDaemon();
    const own = { nowMs: clock.wallMs(), certificates: certificates.expiries() };
    if (!daemon) return own;
    measuring ??= statfs(daemon.hostVolume.baseDir)
      .catch(() => undefined)
      .finally(() => (measuring = undefined));
    const space = await within(clock, DISK_LIMIT_MS, measuring, () => undefined);
    const { election, member } = daemon.node;
    const { lastPass } = daemon;
    return {
      ...own,
      host: {
        name: daemon.self.name,
        leader: election.leader(),
        membership: member.membership,
        process: daemon.etcd.state(),
        probe: member.lastProbe,
        isStoreDisputed: member.isStoreDisputed,
        quotaBytes: quotaBytesOf(options.tuning),
        space,
      },
      cluster: lastPass?.status.term === election.leadingTerm() ? lastPass : undefined,
      backups: daemon.duty.runner.facts(),
      journal: daemon.duty.runner.journalFacts(),
      mirror: daemon.duty.runner.mirrorFacts(),
    };
  };
}
