import { hasCode, ManagerError } from '../../runtime/errors.js';
import { PROBE, type PutCondition } from '../object-store.js';
import { isS3Error } from './errors.js';
import type { S3Writer } from './writer.js';

const WRONG_VERSION = `"${'0'.repeat(32)}"`;

/** Tries two writes that must fail. A store that lets either through could give a cluster two leaders. */
export async function probeConditions(writer: S3Writer, url: string, signal?: AbortSignal): Promise<void> {
  const refusal = (problem: string, cause?: unknown): ManagerError =>
    new ManagerError('refused', `${url} ${problem}, so it cannot keep two leaders from writing at once`, {
      cause,
      hint: 'use a store with conditional writes: Amazon S3, a recent MinIO, or a directory that every host shares',
    });
  const writes = async (condition: PutCondition): Promise<boolean> => {
    try {
      await writer.put(PROBE.key, PROBE.body, signal, condition);
      return true;
    } catch (error) {
      if (hasCode(error, 'conflict')) return false;
      const unsupported = isS3Error(error, 'NotImplemented') && !/KMS/.test(String(error));
      throw unsupported ? refusal('does not implement conditional writes', error) : error;
    }
  };
  const created = await writes({ ifAbsent: true });
  if (created && (await writes({ ifAbsent: true }))) throw refusal('ignores If-None-Match on writes');
  if (await writes({ ifVersion: WRONG_VERSION })) throw refusal('ignores If-Match on writes');
}
