import { textAt } from '../json.js';
import { metadataOf } from '../stored-value.js';

/** A put or a delete of one key. */
export interface Version {
  revision: bigint;
  timeMs: number;
  /** Undefined for a delete. */
  value: Buffer | undefined;
  /** Absent where the unbroken part of the journal that holds this version does not show the one before. */
  previous?: { value: Buffer | undefined } | undefined;
}

export interface Deletion {
  /** The first version that was terminating, or else the delete itself. */
  asked: Pick<Version, 'revision' | 'timeMs'>;
  /** The last version is encrypted, so nothing shows when it began to terminate. */
  isHidden: boolean;
  /** The key has been written since. */
  isSuperseded: boolean;
}

/** The last deletion that ran to its end. An object is marked before it vanishes, and would vanish again if it came back marked. */
export async function lastDeletion(
  versions: AsyncIterable<Version> | Iterable<Version>,
): Promise<Deletion | undefined> {
  let last: Deletion | undefined;
  let pending: Deletion | undefined;
  let isHidden = false;
  for await (const { revision, timeMs, value } of versions) {
    const metadata = value && metadataOf(value);
    if (value) isHidden = !metadata;
    if (value && !textAt(metadata, 'deletionTimestamp')) pending = undefined;
    else pending ??= { asked: { revision, timeMs }, isHidden, isSuperseded: false };
    if (!value) [last, pending] = [pending, undefined];
    else if (last) last.isSuperseded = true;
  }
  return last;
}
