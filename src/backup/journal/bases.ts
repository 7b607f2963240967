import type { Backup } from '../catalog.js';
import { isGood } from '../catalog.js';
import type { Base } from './coverage.js';

/** The backups that a journal can follow: good ones that say which history they belong to. */
export function basesOf(backups: Backup[]): Base[] {
  return backups.filter(isGood).flatMap(({ name, takenMs, sidecar }) =>
    sidecar?.lineage ? [{ name, timeMs: takenMs, revision: sidecar.revision, lineage: sidecar.lineage }] : [],
  );
}
