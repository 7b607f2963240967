import type { ClusterSpec } from '../../src/cluster/spec.js';
import type { Chance } from './chance.js';

/** Every host has the binaries of all of these. */
export const VERSIONS = ['3.3.15', '3.4.23', '3.5.16', '3.5.30', '3.6.5', '3.6.14', '3.7.1'];

export const LONG_GRACE_MS = 30 * 60_000;

export const SEEDS_IN_CI = 1000;

/** What a seed decides before anything runs. */
export interface Setting {
  spec: ClusterSpec;
  names: string[];
  /** A spare may be missing from these, as one that was added later is. */
  expectedNames: string[];
  graceMs: number;
  hashIntervalMs: number;
  /** The longest that a read of the store takes. */
  storeMs: number;
  /** Messages go through JSON and their schemas. That is slow, so beyond CI's seeds few runs do it. */
  encodes: boolean;
  /** The daemons take backups by themselves, write the journal and apply retention. */
  archives: boolean;
  journalRetentionMs: number;
  /** Every daemon has `--import-from`. */
  importsFrom: boolean;
  /** As in kOps' pod, a queued restore needs no signature. */
  trustsStore: boolean;
}

export function chooseSetting(chance: Chance, seed: number): Setting {
  const memberCount = chance.pick([1, 2, 3, 3, 3, 3, 3, 3, 3, 5]);
  const spares = chance.pick(memberCount === 5 ? [0, 0, 1] : [0, 0, 0, 1, 1, 2]);
  const names = [...'abcdefg'].slice(0, memberCount + spares).map((letter) => `etcd-${letter}`);
  return {
    spec: { memberCount, etcdVersion: chance.pick(VERSIONS) },
    names,
    expectedNames: chance.odds(0.7) ? names : names.slice(0, memberCount),
    graceMs: spares > 0 && chance.odds(0.5) ? 3000 : LONG_GRACE_MS,
    hashIntervalMs: chance.odds(0.15) ? 6000 : 0,
    storeMs: chance.odds(0.15) ? 20 : 200,
    encodes: chance.odds(0.02) || seed <= SEEDS_IN_CI,
    archives: chance.odds(0.12),
    journalRetentionMs: chance.pick([2, 24]) * 3_600_000,
    importsFrom: chance.odds(0.02),
    trustsStore: chance.odds(0.3),
  };
}
