import { backupsDegraded, backupWarnings, type BackupFacts } from './backup-facts.js';
import { journalDegraded, journalLagMs, journalWarnings, type JournalFacts } from './journal-facts.js';
import { reportsOf, type Observation } from './observation.js';
import { timeOf } from './phrases.js';

/** What the store holds, as the daemon with the backup duty tells it. */
export interface ArchiveFacts {
  archivist: string;
  nowMs: number;
  backups: BackupFacts;
  journal: JournalFacts | undefined;
}

export interface BackupStatus {
  archivist: string;
  newest: string;
  newestTime: string;
  failures: number;
  lastProven: string;
  lastProvenTime: string;
}

export interface JournalStatus {
  restorableFrom: string;
  restorableFromRevision: bigint;
  restorableTo: string;
  restorableToRevision: bigint;
  lagSeconds: number;
  lagRevisions: bigint;
}

/** While the duty passes on, two daemons may report; the later facts are the truth. */
export function archiveOf(cluster: Observation): ArchiveFacts | undefined {
  return reportsOf(cluster)
    .flatMap(({ name, wallMs, host: { backups, journal } }) =>
      backups ? { archivist: name, nowMs: wallMs, backups, journal } : [],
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
  const { backups, journal, nowMs } = archive;
  sorted[backupsDegraded(backups, nowMs) ? 'concerns' : 'notices'].push(...backupWarnings(backups, nowMs));
  if (journal)
    sorted[journalDegraded(journal, nowMs) ? 'concerns' : 'notices'].push(...journalWarnings(journal, nowMs));
  return sorted;
}

export function backupStatus({
  archivist,
  backups: { newest, failures, lastProven },
}: ArchiveFacts): BackupStatus {
  return {
    archivist,
    newest: newest?.name ?? '',
    newestTime: newest ? timeOf(newest.takenMs) : '',
    failures,
    lastProven: lastProven?.name ?? '',
    lastProvenTime: lastProven ? timeOf(lastProven.atMs) : '',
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
