import type { Archive } from '../archive/archive.js';
import type { Lineage } from '../cluster/lineage.js';
import { PLAIN } from '../cluster/moment-plan.js';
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
  /** Set if it is encrypted: the key that its name says has signed it. Reading it checks that. */
  keyId?: string;
  /** Set if it was listed in the mirror. */
  isMirrors?: boolean;
}

export const JOURNAL_ROOT = 'journal/';
const NAME = /\/(\d{19})-(\d{19})-(\d{1,15})(?:\.(segment|gap)|\.([\da-f]{20})\.(segment|gap)\.age)$/;

export function journalFolder({ epoch, token }: Lineage): string {
  return `${JOURNAL_ROOT}${String(epoch).padStart(6, '0')}-${encodeURIComponent(token)}/`;
}

export function entryKey(lineage: Lineage, entry: Omit<JournalEntry, 'key' | 'sizeBytes'>): string {
  const ending = entry.keyId ? `${entry.keyId}.${entry.kind}.age` : entry.kind;
  return `${journalFolder(lineage)}${padded(entry.first)}-${padded(entry.last)}-${entry.timeMs}.${ending}`;
}

const padded = (revision: bigint): string => String(revision).padStart(19, '0');

export const folderOfEntry = ({ key }: JournalEntry): string => key.slice(0, key.lastIndexOf('/') + 1);

/** One lineage's entries by first revision, or with no lineage those of every folder in turn. */
export async function listEntries(
  store: Archive,
  lineage: Lineage | undefined,
  call: StoreCall = {},
): Promise<JournalEntry[]> {
  const entries: JournalEntry[] = [];
  for await (const { key, sizeBytes } of store.list(lineage ? journalFolder(lineage) : JOURNAL_ROOT, call)) {
    const [, first, last, time, plainKind, keyId, kind = plainKind] = NAME.exec(key) ?? [];
    if (!first || !last) continue;
    const range = { first: BigInt(first), last: BigInt(last), timeMs: Number(time) };
    entries.push({
      kind: kind === 'gap' ? 'gap' : 'segment',
      key,
      sizeBytes,
      ...range,
      ...(keyId && { keyId }),
    });
  }
  return entries;
}

/** By key, and each key once: the first of them stays. */
export function inOrder(entries: JournalEntry[]): JournalEntry[] {
  const sorted = entries.toSorted((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key)));
  return sorted.filter((entry, index) => entry.key !== sorted[index - 1]?.key);
}

/** Those whose names say that one of these keys signed them. */
export function entriesBy(signers: string[], entries: JournalEntry[]): JournalEntry[] {
  return entries.filter(({ keyId }) => signers.includes(keyId ?? PLAIN));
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
