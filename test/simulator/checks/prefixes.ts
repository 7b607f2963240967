import type { Entry } from '../etcd/data.js';
import { PREFIX } from '../etcd/keys.js';
import type { World } from '../world.js';

/** Safety rule 6 for `restore --prefix`, which alone sends transactions: what it overwrites can be had back. */
export function checkOverwrites(world: World, before: Entry, after: Entry['keys']): void {
  const { archive } = world;
  for (const name of Object.keys(after)) {
    const old = before.keys[name];
    if (after[name] === old) continue;
    if (!name.startsWith(PREFIX)) world.fail('rule 6', `a restore of ${PREFIX} writes ${name}`);
    if (old?.value === undefined || archive.wasTamperedWith) continue;
    world.seen.add('restore --prefix: a key is overwritten');
    if (!archive.backups.some(({ entry, kind }) => kind === 'safety' && entry.keys[name] === old))
      world.fail('rule 6', `a restore of ${PREFIX} overwrites a value of ${name} that no backup holds`);
  }
}

/** Once it has said that it is done, each key is as the target has it, or was written after the safety backup. */
export function checkRestored(world: World, live: Entry, target: Entry, safetyBackup: string): void {
  const safety = world.archive.backups.find(({ name }) => name === safetyBackup);
  for (const [name, { value }] of Object.entries(target.keys)) {
    if (!name.startsWith(PREFIX) || value === undefined || live.keys[name]?.value === value) continue;
    if (safety && !(live.keys[name]?.revision > safety.revision))
      world.fail('rule 6', `a restore of ${PREFIX} is done, and has not put ${name} back`);
  }
}
