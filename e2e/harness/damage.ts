import { readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import type { Chance } from '../../test/simulator/chance.js';
import type { TestHost } from './host.js';

export const PARTS = { log: /wal\/.*\.wal$/, snapshots: /snap\/.*\.snap$/, database: /snap\/db$/ };
export const HARMS = ['flipped', 'cut', 'missing'] as const;

export function filesOf({ dataDir }: TestHost, part: keyof typeof PARTS, folder = 'data'): string[] {
  const root = path.join(dataDir, folder);
  return readdirSync(root, { recursive: true, encoding: 'utf8' })
    .filter((name) => PARTS[part].test(name))
    .map((name) => path.join(root, name))
    .sort();
}

/** Harms each file of that part of a stopped member, at places that hold something. */
export function damage(
  host: TestHost,
  part: keyof typeof PARTS,
  harm: (typeof HARMS)[number],
  chance: Chance,
) {
  for (const file of filesOf(host, part)) {
    if (harm === 'missing') {
      rmSync(file);
      continue;
    }
    // The rest of a log's 64 MB is zeros.
    const bytes = readFileSync(file).subarray(0, 4 << 20);
    const used = [...bytes.keys()].filter((at) => bytes[at] !== 0);
    if (harm === 'cut') truncateSync(file, chance.pick(used));
    else {
      for (let flips = chance.spread(1, 30); flips > 0; flips--)
        bytes[chance.pick(used)] ^= chance.between(1, 255);
      writeFileSync(file, bytes.subarray(0, used.at(-1) + 1), { flag: 'r+' });
    }
  }
}
