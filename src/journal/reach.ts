import type { Archive } from '../archive/archive.js';
import { presentSigners, refusalOf } from '../archive/encryption/trust.js';
import type { Point } from '../cluster/journal-facts.js';
import type { Lineage } from '../cluster/lineage.js';
import { maxRevision } from '../cluster/revision.js';
import type { StoreCall } from '../store/object-store.js';
import { believed } from './believed.js';
import { spansOf } from './coverage.js';
import { entriesBy, furthest, listEntries } from './entries.js';
import { readHoldings } from './contents.js';

/** No cluster gets this far past its backups. A name or a description that claims to would overflow the new numbers. */
const MOST_AHEAD = { revisions: 2n ** 48n, epochs: 10_000 };

/** What the backups and the journal tell of all earlier epochs, which a new one must stand above. */
export async function storedEpochs(
  store: Archive,
  call: StoreCall = {},
): Promise<{ highestRevision: bigint; highestEpoch: number; tokens: string[] }> {
  let all = await readHoldings(store, call);
  // With the first store lost, only the mirror knows of them.
  if (all.mirrorProblem && !all.backups.some(({ sidecar }) => sidecar?.lineage))
    all = await readHoldings(store, { ...call, isPatient: true });
  const { backups, entries } = all;
  // A restore must not be barred by one bad description, and its margin dwarfs what one backup could add.
  const sidecars = backups.flatMap(({ sidecar }) => sidecar ?? []);
  const lineages = sidecars.flatMap(({ lineage }) => lineage ?? []);
  const proven = believed(store, backups, [], 'signed')
    .backups.filter((backup) => !refusalOf(store, backup))
    .flatMap(({ sidecar }) => sidecar ?? []);
  const mostRevision = maxRevision(...proven.map(({ revision }) => revision)) + MOST_AHEAD.revisions;
  const mostEpoch = Math.max(0, ...proven.map(({ lineage }) => lineage?.epoch ?? 0)) + MOST_AHEAD.epochs;
  const revisions = [...sidecars.map(({ revision }) => revision), ...entries.map(({ last }) => last)];
  return {
    highestRevision: revisions.filter((each) => each <= mostRevision).reduce((a, b) => maxRevision(a, b), 0n),
    highestEpoch: Math.max(0, ...lineages.map(({ epoch }) => epoch).filter((each) => each <= mostEpoch)),
    tokens: [...new Set(lineages.map(({ token }) => token))],
  };
}

/**
 * How far the journal can carry a database that stands at `revision`: `reaches` is the last revision that follows
 * unbroken, if any does, and `stranded` the last of those that lie beyond a hole.
 */
export async function journalAfter(
  store: Archive,
  lineage: Lineage,
  revision: bigint,
  call: StoreCall = {},
): Promise<{ reaches: Point | undefined; stranded: bigint | undefined }> {
  const entries = entriesBy(presentSigners(store), await listEntries(store, lineage, call));
  const [span] = spansOf([{ name: '', lineage, revision, timeMs: 0 }], entries);
  const reaches = span && span.to.revision > revision ? span.to : undefined;
  const last = furthest(entries)?.last ?? 0n;
  return { reaches, stranded: last > (reaches?.revision ?? revision) ? last : undefined };
}
