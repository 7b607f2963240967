import { sameLineage, type Lineage } from '../cluster/lineage.js';
import { isLatestCandidate, type Backup } from '../archive/catalog.js';
import { basesOf } from './bases.js';
import { spansOf, type Covered } from './coverage.js';
import { journalFolder, type JournalEntry } from './entries.js';

/** All that the store holds of one lineage. */
export interface History {
  lineage: Lineage;
  entries: JournalEntry[];
  spans: Covered[];
}

/** Oldest first. Epochs order one cluster's histories, since clocks can be wrong. */
export function historiesOf(backups: Backup[], all: JournalEntry[]): History[] {
  const bases = basesOf(backups);
  const newestMs = (uid: string): number =>
    Math.max(...bases.filter((base) => base.lineage.clusterUid === uid).map((base) => base.timeMs));
  return [...new Map(bases.map(({ lineage }) => [journalFolder(lineage), lineage]))]
    .sort(([, a], [, b]) => newestMs(a.clusterUid) - newestMs(b.clusterUid) || a.epoch - b.epoch)
    .map(([folder, lineage]) => {
      const entries = all.filter(({ key }) => key.startsWith(folder));
      const own = bases.filter((base) => sameLineage(base.lineage, lineage));
      return { lineage, entries, spans: spansOf(own, entries) };
    });
}

/** What stops a span short of later entries. */
export function holeAfter(
  { entries }: History,
  span: Covered,
): { first: bigint; last: bigint; recorded: boolean } | undefined {
  const first = span.to.revision + 1n;
  const later = entries.filter((entry) => entry.last >= first);
  const [next] = later;
  return next && { first, last: next.first - 1n, recorded: next.first <= first };
}

/** A backup taken before a restore is never what `latest` means, but if the cluster went on it is a base like any other. */
export function servesLatest(backup: Backup, all: JournalEntry[]): boolean {
  const { lineage, revision = 0n } = backup.sidecar ?? {};
  const folder = lineage && journalFolder(lineage);
  return (
    isLatestCandidate(backup) ||
    all.some(({ key, last }) => folder && key.startsWith(folder) && last > revision)
  );
}
