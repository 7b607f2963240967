import { readdir } from 'node:fs/promises';
import path from 'node:path';
import * as z from 'zod';
import { readBoltFile } from '../snapshot/bolt-file.js';
import { v2RemainsOf, type V2Remains } from '../snapshot/v2-remains.js';
import type { EtcdMember } from '../cluster/etcd-facts.js';
import type { EtcdTuning } from '../etcd/launch.js';
import { sleep, type Clock } from '../runtime/clock.js';
import { parseJson } from '../runtime/json.js';
import type { Layout } from './layout.js';

/** The members as the database lists them. Before 3.6 etcd writes this list, not always rightly, and never reads it. */
export interface StoredMembers {
  members: EtcdMember[];
  removed: bigint[];
}

/** What only a running member's files and settings show, as a seam that the simulator replaces. */
export interface EtcdFiles {
  readonly servesV2: boolean;
  storedMembers(token: string): Promise<StoredMembers>;
  /** Reads the whole log. */
  v2Remains(token: string): Promise<V2Remains>;
  /** Of the newest snapshot file, or 0. etcd writes the file before it notes the snapshot in its log. */
  snapshotIndex(token: string): Promise<bigint>;
}

/** etcd writes its changes to the file every 100 ms. */
const BATCH_MS = 250;
const memberSchema = z.object({
  name: z.string().default(''),
  peerURLs: z.array(z.string()).nullish(),
  isLearner: z.boolean().default(false),
});

export class DiskEtcdFiles implements EtcdFiles {
  readonly servesV2: boolean;

  constructor(
    private readonly options: { layout: Pick<Layout, 'dataDir'>; tuning: EtcdTuning; clock: Clock },
  ) {
    // As Go reads a boolean.
    this.servesV2 = /^(1|t|true)$/i.test(options.tuning.variables.ETCD_ENABLE_V2 ?? '');
  }

  async storedMembers(token: string): Promise<StoredMembers> {
    await sleep(this.options.clock, BATCH_MS);
    return readBoltFile(this.#path(token, 'snap/db'), async (buckets) => {
      const stored: StoredMembers = { members: [], removed: [] };
      // The id in the JSON is a number too large to parse, so the key gives it.
      const idOf = (key: Buffer): bigint => BigInt(`0x${key.toString()}`);
      for await (const { key, value } of buckets('members')) {
        const { name, peerURLs, isLearner } = parseJson(memberSchema, value.toString(), 'a stored member');
        stored.members.push({ id: idOf(key), name, peerUrls: peerURLs ?? [], isLearner });
      }
      for await (const { key } of buckets('members_removed')) stored.removed.push(idOf(key));
      return stored;
    });
  }

  v2Remains(token: string): Promise<V2Remains> {
    return v2RemainsOf(this.#path(token, '.'));
  }

  async snapshotIndex(token: string): Promise<bigint> {
    const names = (await readdir(this.#path(token, 'snap'))).sort();
    return BigInt(`0x${names.flatMap((name) => /-(\w{16})\.snap$/.exec(name)?.[1] ?? []).at(-1) ?? 0}`);
  }

  #path(token: string, name: string): string {
    return path.join(this.options.layout.dataDir(token), 'member', name);
  }
}
