import type { Archive } from '../archive/archive.js';
import { writingKeyId } from '../archive/encryption/trust.js';
import { sameAuth } from '../cluster/auth-state.js';
import { sameLineage, type Lineage } from '../cluster/lineage.js';
import { ManagerError } from '../runtime/errors.js';
import type { StoreCall } from '../store/object-store.js';
import { DAY_MS } from '../archive/retention.js';
import { spansOf, type Base } from './coverage.js';
import { folderOfEntry, isSegment, journalFolder, type JournalEntry } from './entries.js';
import { fetchSegment, putSealed, wrapSegment } from './segment.js';

const MERGED_BYTES = 8 * 2 ** 20;
/** Segments merge within each five minutes once those are over, and later within each hour. */
const PERIODS_MS = [3_600_000, 300_000];

/** Groups small neighbours that ended in the same finished period. No group spans a hole. */
export function planMerges(entries: JournalEntry[], nowMs: number): JournalEntry[][] {
  const periodOf = ({ timeMs }: JournalEntry): string | undefined => {
    const periodMs = PERIODS_MS.find((ms) => Math.floor(timeMs / ms) < Math.floor(nowMs / ms));
    return periodMs ? `${periodMs}/${Math.floor(timeMs / periodMs)}` : undefined;
  };
  const groups: { parts: JournalEntry[]; period: string | undefined; last: bigint; sizeBytes: number }[] = [];
  for (const entry of entries.filter(isSegment)) {
    const group = groups.at(-1);
    const period = periodOf(entry);
    const fits = group && entry.first <= group.last + 1n && group.sizeBytes + entry.sizeBytes <= MERGED_BYTES;
    if (fits && period && group.period === period) {
      group.parts.push(entry);
      group.sizeBytes += entry.sizeBytes;
      if (entry.last > group.last) group.last = entry.last;
    } else {
      groups.push({ parts: [entry], period, last: entry.last, sizeBytes: entry.sizeBytes });
    }
  }
  return groups.map(({ parts }) => parts).filter((parts) => parts.length > 1);
}

/** The parts go only once the whole has been read back, so a reader always finds one or the other. */
export async function mergeSegments(
  store: Archive,
  lineage: Lineage,
  parts: JournalEntry[],
  call: StoreCall = {},
): Promise<void> {
  const packed: Buffer[] = [];
  const extent = { first: parts[0]?.first ?? 0n, last: 0n, timeMs: 0 };
  for (const part of parts) {
    if (part.last <= extent.last) continue;
    packed.push(await fetchSegment(store, lineage, part, call));
    extent.last = part.last;
    extent.timeMs = part.timeMs;
  }
  const merged = await wrapSegment(lineage, extent, packed);
  // Signing what another key signed, or nobody did, would vouch for it.
  if (parts.some(({ keyId }) => keyId !== writingKeyId(store))) return;
  const whole = await putSealed(store, merged, call);
  await fetchSegment(store, lineage, whole, call);
  await removeEntries(
    store,
    parts.filter(({ key }) => key !== whole.key),
    call,
  );
}

export async function removeEntries(
  store: Archive,
  entries: JournalEntry[],
  call: StoreCall = {},
): Promise<void> {
  if (entries.length === 0) return;
  const [failure, ...more] = await store.delete(
    entries.map(({ key }) => key),
    call,
  );
  if (failure) {
    const others = more.length > 0 ? ` and ${more.length} more` : '';
    throw new ManagerError('failed', `could not delete ${failure.key}${others}: ${failure.reason}`);
  }
}

export interface Window {
  current: Lineage;
  /** Every moment from this time on stays restorable. */
  sinceMs: number;
  /** Backups that a restore or a drill is using. The journal after them stays. */
  inUse: ReadonlySet<string>;
}

/** Which entries have left the window, and which backups the rest are replayed from. */
export function planRetention(
  bases: Base[],
  all: JournalEntry[],
  window: Window,
): { expired: JournalEntry[]; pinned: string[] } {
  const folders = new Map<string, JournalEntry[]>();
  for (const entry of all) {
    const folder = folderOfEntry(entry);
    if (!folders.get(folder)?.push(entry)) folders.set(folder, [entry]);
  }
  const expired: JournalEntry[][] = [];
  const pinned: string[] = [];
  for (const [folder, entries] of folders) {
    const own = bases.filter((base) => journalFolder(base.lineage) === folder);
    const isOld = ({ timeMs }: { timeMs: number }): boolean => timeMs <= window.sinceMs;
    const used = own.filter(({ name }) => window.inUse.has(name));
    // Until the current epoch has a backup, an earlier one's journal is the newest data there is.
    const superseded = bases.some((base) => sameLineage(base.lineage, window.current));
    if (folder !== journalFolder(window.current) && superseded && used.length === 0 && entries.every(isOld)) {
      expired.push(entries);
      continue;
    }
    const ordered = spansOf(own, entries).flatMap((span) => span.bases);
    // After the clock was set back, a backup can look older than changes that came before it.
    const recent = entries.filter((entry) => !isOld(entry));
    const isEdge = (base: Base): boolean => isOld(base) && recent.every(({ first }) => first > base.revision);
    const edge = ordered.findLast(isEdge) ?? ordered[0];
    const floor = ordered.find((base) => base === edge || used.includes(base));
    if (!floor) continue;
    expired.push(entries.filter((entry) => entry.last <= floor.revision && isOld(entry)));
    const spans = spansOf(ordered.slice(ordered.indexOf(floor)), entries);
    for (const { from, to, bases: starts } of spans) {
      if (to.revision > from.revision) pinned.push(...firstOfEachDay(starts));
      pinned.push(...firstAfterEachAuthChange(starts));
    }
  }
  return { expired: expired.flat(), pinned };
}

/** The window's start moves from one to the next, so the journal stays bounded however few backups the policy keeps. */
function firstOfEachDay(bases: Base[]): string[] {
  const names = new Map<number, string>();
  for (const { name, timeMs } of bases) {
    const day = Math.floor(timeMs / DAY_MS);
    if (!names.has(day)) names.set(day, name);
  }
  return [...names.values()];
}

/** Without these, later moments would be replayed from a backup with earlier users and roles, or with auth off. */
function firstAfterEachAuthChange(bases: Base[]): string[] {
  return bases
    .filter(({ auth }, at) => at > 0 && !sameAuth(auth, bases[at - 1]?.auth))
    .map(({ name }) => name);
}
