import type { Archive } from '../archive/archive.js';
import type { Lineage } from '../cluster/lineage.js';
import type { StoreCall } from '../store/object-store.js';

/** One object of the journal. Its name says all this, so a listing is the journal's index. */
export interface JournalEntry {
  kind: 'segment' | 'gap';
  key: string;
  first: bigint;
  last: bigint;
  /** When the last revision was received, or the gap was found. */
  timeMs: number;
  sizeBytes: number;
}

export const JOURNAL_ROOT = 'journal/';
const NAME = /\/(\d{19})-(\d{19})-(\d{1,15})\.(segment|gap)$/;

export function journalFolder({ epoch, token }: Lineage): string {
  return `${JOURNAL_ROOT}${String(epoch).padStart(6, '0')}-${encodeURIComponent(token)}/`;
}

export function entryKey(lineage: Lineage, entry: Omit<JournalEntry, 'key' | 'sizeBytes'>): string {
  const [first, last] = [entry.first, entry.last].map((revision) => String(revision).padStart(19, '0'));
  return `${journalFolder(lineage)}${first}-${last}-${entry.timeMs}.${entry.kind}`;
}

/** One lineage's entries by first revision, or with no lineage those of every folder in turn. */
export async function listEntries(
  store: Archive,
  lineage: Lineage | undefined,
  call: StoreCall = {},
): Promise<JournalEntry[]> {
  const entries: JournalEntry[] = [];
  for await (const { key, sizeBytes } of store.list(lineage ? journalFolder(lineage) : JOURNAL_ROOT, call)) {
    const [, first, last, time, kind] = NAME.exec(key) ?? [];
    if (!first || !last) continue;
    const range = { first: BigInt(first), last: BigInt(last), timeMs: Number(time) };
    entries.push({ kind: kind === 'gap' ? 'gap' : 'segment', key, sizeBytes, ...range });
  }
  return entries;
}

export const isSegment = (entry: JournalEntry): boolean => entry.kind === 'segment';

/** The entry that reaches furthest. */
export function furthest(entries: JournalEntry[]): JournalEntry | undefined {
  return entries.reduce<JournalEntry | undefined>((a, b) => (a && a.last >= b.last ? a : b), undefined);
}

/** Segments overlap after a merge or two writers. Any that holds the revision holds the same events. */
export function segmentHolding(entries: JournalEntry[], revision: bigint): JournalEntry | undefined {
  return furthest(entries.filter((e) => isSegment(e) && e.first <= revision && revision <= e.last));
}
