import type { BackupStatus, JournalStatus } from '../generated/etcdmanager/v1/status.js';
import { backupsDegraded, backupWarnings, type BackupFacts } from './backup-facts.js';
import { journalDegraded, journalLagMs, journalWarnings, type JournalFacts } from './journal-facts.js';
import { mirrorStatus, mirrorWarnings, type MirrorFacts } from './mirror-facts.js';
import { reportsOf, type Observation } from './observation.js';
import { timeOf } from './phrases.js';

/** What the store holds, as the daemon with the backup duty tells it. */
export interface ArchiveFacts {
  archivist: string;
  /** The key that writes. */
  keyId: string | undefined;
  nowMs: number;
  backups: BackupFacts;
  journal: JournalFacts | undefined;
  mirror: MirrorFacts | undefined;
}

/** While the duty passes on, two daemons may report; the later facts are the truth. */
export function archiveOf(cluster: Observation): ArchiveFacts | undefined {
  const keyId = cluster.record?.backupKeys?.current;
  return reportsOf(cluster)
    .flatMap(({ name, wallMs, host: { backups, journal, mirror } }) =>
      backups ? { archivist: name, keyId, nowMs: wallMs, backups, journal, mirror } : [],
    )
    .sort((a, b) => b.backups.updatedMs - a.backups.updatedMs)[0];
}

/** Concerns make the cluster degraded; notices only show. */
export function archiveWarnings(archive: ArchiveFacts | undefined): {
  concerns: string[];
  notices: string[];
} {
  const sorted = { concerns: [] as string[], notices: [] as string[] };
  if (!archive) return sorted;
  const { backups, journal, mirror, nowMs } = archive;
  sorted[backupsDegraded(backups, nowMs) ? 'concerns' : 'notices'].push(...backupWarnings(backups, nowMs));
  if (journal)
    sorted[journalDegraded(journal, nowMs) ? 'concerns' : 'notices'].push(...journalWarnings(journal, nowMs));
  if (mirror) sorted.notices.push(...mirrorWarnings(mirror, nowMs));
  return sorted;
}

export function backupStatus({
  archivist,
  keyId = '',
  mirror,
  nowMs,
  backups: { newest, failures, lastProven, plainCount = 0 },
}: ArchiveFacts): BackupStatus {
  return {
    archivist,
    newest: newest?.name ?? '',
    newestTime: newest ? timeOf(newest.takenMs) : '',
    failures,
    lastProven: lastProven?.name ?? '',
    lastProvenTime: lastProven ? timeOf(lastProven.atMs) : '',
    keyId,
    plainBackups: plainCount,
    mirror: mirror && mirrorStatus(mirror, nowMs),
  };
}

export function journalStatus({ journal, nowMs }: ArchiveFacts): JournalStatus | undefined {
  if (!journal) return undefined;
  const { from, to } = journal.restorable ?? {};
  return {
    restorableFrom: from ? timeOf(from.timeMs) : '',
    restorableFromRevision: from?.revision ?? 0n,
    restorableTo: to ? timeOf(to.timeMs) : '',
    restorableToRevision: to?.revision ?? 0n,
    lagSeconds: Math.round(journalLagMs(journal, nowMs) / 1000),
    lagRevisions: journal.lagRevisions,
  };
}
