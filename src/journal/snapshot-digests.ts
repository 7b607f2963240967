import { readBoltFile } from '../snapshot/bolt-file.js';
import { changesFrom } from '../snapshot/snapshot-changes.js';
import { digestsOf, type Digests } from './continuity.js';

/** Fingerprints what a snapshot's revisions did. */
export function digestsOfSnapshot(file: string, first: bigint, last: bigint): Promise<Digests> {
  return readBoltFile(file, (buckets) => digestsOf(changesFrom(buckets, first), last));
}
