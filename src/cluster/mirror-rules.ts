// Safety rule 3 for hosts that find no record, and have a mirror.
import type { Observation } from './observation.js';
import { pass, wait, type Verdict } from './verdict.js';

/** With an empty first store, only the mirror can say whether a cluster existed, and whether it still lives. */
export function awaitMirror({ record, store: { mirror, newestBackup } }: Observation): Verdict {
  if (record || mirror?.earlier.is !== 'unknown' || newestBackup.is === 'yes') return pass;
  return wait(
    `the mirror ${mirror.url} may hold a cluster's backups, and cannot be read: ${mirror.earlier.reason}`,
    'check the mirror and its credentials',
    'or, if you are sure that it holds none, start the daemons without --mirror-store',
  );
}

export function respectMirror(cluster: Observation): Verdict {
  const { mirror } = cluster.store;
  if (mirror?.earlier.is !== 'yes') return awaitMirror(cluster);
  return wait(
    `no member with data answers, but the mirror ${mirror.url} holds ${mirror.earlier.value}`,
    'run `etcd-manager-ctl restore latest`',
    'or, to start empty, give every daemon a new --mirror-store prefix',
  );
}

export function mirrorNotices({ store: { url, mirror }, daemons }: Observation): string[] {
  if (!mirror?.standsIn || daemons.some(({ report }) => report?.record)) return [];
  return [
    `the store ${url} has no record, so these hosts go by that of the mirror ${mirror.url}; to start empty, give them a new --mirror-store prefix too`,
  ];
}
