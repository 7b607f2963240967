import { createHash } from 'node:crypto';
import { digestsOf } from '../../../src/journal/continuity.js';
import type { Lineage } from '../../../src/cluster/lineage.js';
import type { MomentPlan } from '../../../src/cluster/moment-plan.js';
import type { SimulatedClient } from '../etcd/client.js';
import type { Contents } from '../etcd/contents.js';
import { entryAt, type Entry } from '../etcd/data.js';
import type { Replayer } from './replayer.js';
import type { Opened, ScratchCall } from './scratch.js';

// The bundle puts these in place of the real ones. An answer from another thread would fall outside simulated time.

export const subtle = {
  digest: async (_algorithm: string, data: Buffer) => createHash('sha256').update(data).digest(),
};

export function gzip(data: Buffer, _options: unknown, done: (error: null, packed: Buffer) => void): void {
  done(null, data);
}

export const createGunzip = () => ({ end: (packed: Buffer) => [packed] });

export async function sweepTemporaryDirectories(): Promise<void> {}

export const openWatch = (client: SimulatedClient) => client.watch();

export const openBackup = (call: ScratchCall & { name: string }) => call.binaries.openBackup(call);

export const openMoment = (call: ScratchCall & { plan: MomentPlan }) => call.binaries.openMoment(call);

export const replayOnto = (opened: Opened, { lineage, revision }: { lineage: Lineage; revision: bigint }) =>
  opened.replay(lineage, revision);

const factsOf = (entry: Entry) => ({ revision: BigInt(entry.revision), entry });

export function snapshotOfMoment({ replayer, plan }: { replayer: Replayer; plan: MomentPlan }) {
  return replayer.momentOf(plan).then(factsOf);
}

export function advanceSnapshot(
  { entry }: SnapshotFile,
  { lineage, revision }: { lineage: Lineage; revision: bigint },
  { replayer }: { replayer: Replayer },
) {
  return replayer.advance(entry, lineage, revision).then(factsOf);
}

/** It travels in the place of a file's name. */
interface SnapshotFile {
  entry: Entry;
  contents: Contents;
}

export function digestsOfSnapshot({ entry, contents }: SnapshotFile, first: bigint, last: bigint) {
  async function* changes() {
    for (let revision = first; revision <= last; revision++) {
      const value = contents.valueOf({ entry: entryAt(entry, Number(revision)), token: undefined });
      yield [
        { revision, receivedMs: 0, events: [{ key: Buffer.from('key'), value, lease: 0n, ttlSeconds: 0 }] },
      ];
    }
  }
  return digestsOf(changes(), last);
}
