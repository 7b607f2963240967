import path from 'node:path';
import { refused } from '../runtime/errors.js';

export function sameStore(one: string, other: string): boolean {
  const bare = (url: string): string =>
    /^(?!file:)\w+:\/\//.test(url) ? url.replace(/\/+$/, '') : path.resolve(url.replace(/^file:\/\//, ''));
  return bare(one) === bare(other);
}

/** `--cluster-name` beside `--endpoint` or `--backup-store` picks nothing, so it must be true of what they name. */
export function checkClusterName(wanted: string | undefined, found: string | undefined, what: string): void {
  if (!wanted || !found || wanted === found) return;
  throw refused(
    `${what} belongs to the cluster ${found}, not to ${wanted}`,
    'nothing was changed. Check --cluster-name, and what is given with it',
  );
}
