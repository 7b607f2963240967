import { createHash } from 'node:crypto';
import type { Lineage } from '../../../src/cluster/lineage.js';
import type { MomentPlan } from '../../../src/cluster/moment-plan.js';
import type { SimulatedClient } from '../etcd/client.js';
import type { Entry } from '../etcd/data.js';
import type { Replayer } from './replayer.js';

// The bundle puts these in place of the real ones. An answer from another thread would fall outside simulated time.

export const subtle = {
  digest: async (_algorithm: string, data: Buffer) => createHash('sha256').update(data).digest(),
};

export function gzip(data: Buffer, _options: unknown, done: (error: null, packed: Buffer) => void): void {
  done(null, data);
}

export const createGunzip = () => ({ end: (packed: Buffer) => [packed] });

export async function sweepTemporaryDirectories(): Promise<void> {}

export const openWatch = async (client: SimulatedClient) => client.watch();

export async function countKeys({ client }: { client: SimulatedClient }) {
  return { revision: await client.linearizableRevision(), keyCount: 1 };
}

const factsOf = (entry: Entry) => ({ revision: BigInt(entry.revision), entry });

export function snapshotOfMoment({ replayer, plan }: { replayer: Replayer; plan: MomentPlan }) {
  return replayer.momentOf(plan).then(factsOf);
}

export function advanceSnapshot(
  file: Entry,
  { lineage, revision }: { lineage: Lineage; revision: bigint },
  { replayer }: { replayer: Replayer },
) {
  return replayer.advance(file, lineage, revision).then(factsOf);
}
