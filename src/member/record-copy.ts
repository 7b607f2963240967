import { isAhead, type ClusterRecord } from '../cluster/record.js';

export type RecordSource = 'store' | 'leader' | 'peer';

/** What a daemon already has when it is shown a version of the record. */
export interface Holding {
  clusterName: string;
  copy: ClusterRecord | undefined;
  /** Of the data on its volume. */
  token: string | undefined;
}

/** Whether the version should replace the copy. Another cluster's record never does where it could cost data. */
export function supersedes(
  record: ClusterRecord,
  source: RecordSource,
  { clusterName, copy, token }: Holding,
): boolean {
  if (record.clusterName !== clusterName) return false;
  if (copy?.clusterUid === record.clusterUid) return isAhead(record, copy);
  if (source === 'peer') return !copy || record.retiredTokens.includes(copy.token);
  return token === undefined || token === record.token || record.retiredTokens.includes(token);
}

/** Safety rule 8: whether the version shows the data to be of an earlier epoch. */
export function retires(record: ClusterRecord, { copy, token }: Holding): boolean {
  if (token === undefined || token === record.token) return false;
  const wasCurrent =
    copy?.token === token && copy.clusterUid === record.clusterUid && copy.epoch < record.epoch;
  return wasCurrent || record.retiredTokens.includes(token);
}
