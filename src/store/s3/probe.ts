import { hasCode, ManagerError } from '../../runtime/errors.js';
import { type ObjectStore, PROBE } from '../object-store.js';
import { isS3Error } from './errors.js';
import type { Precondition, S3Writer } from './writer.js';

/** How a service wants an ETag in If-Match. */
export type Spelling = (etag: string) => string;

/** As HTTP has it; and without its quotes, which is all that Ceph and the services built on it accept. */
const SPELLINGS: Spelling[] = [(etag) => etag, (etag) => etag.replaceAll('"', '')];
const WRONG_VERSION = `"${'0'.repeat(32)}"`;
/** Another host's probe can make a right version stale. */
const ROUNDS = 5;

/**
 * Tries the writes that must fail, and one that must pass. A store that lets a wrong one through could give
 * a cluster two leaders, and one that refuses the right one gives it none.
 */
export async function probeConditions(
  store: Pick<ObjectStore, 'url' | 'get'>,
  writer: S3Writer,
  signal?: AbortSignal,
): Promise<Spelling> {
  const refusal = (problem: string, cause?: unknown): ManagerError =>
    new ManagerError(
      'refused',
      `${store.url} ${problem}, so it cannot keep two leaders from writing at once`,
      {
        cause,
        hint: 'use a store with conditional writes: Amazon S3, a recent MinIO, a Ceph bucket with no versioning, or a directory that every host shares',
      },
    );
  const writes = async (precondition: Precondition): Promise<boolean> => {
    try {
      await writer.put(PROBE.key, PROBE.body, signal, precondition);
      return true;
    } catch (error) {
      if (hasCode(error, 'conflict')) return false;
      const unsupported = isS3Error(error, 'NotImplemented') && !/KMS/.test(String(error));
      throw unsupported ? refusal('does not implement conditional writes', error) : error;
    }
  };
  const created = await writes({ IfNoneMatch: '*' });
  if (created && (await writes({ IfNoneMatch: '*' }))) throw refusal('ignores If-None-Match on writes');
  for (let round = 0; round < ROUNDS; round++) {
    const current = await store.get(PROBE.key, { signal });
    if (!current) throw refusal('refuses to create an object with If-None-Match');
    for (const spell of SPELLINGS) {
      if (!(await writes({ IfMatch: spell(current.version) }))) continue;
      if (await writes({ IfMatch: spell(WRONG_VERSION) })) throw refusal('ignores If-Match on writes');
      return spell;
    }
  }
  throw refusal('refuses writes whose If-Match is right');
}
