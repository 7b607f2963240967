/** 0 where there are none. */
export function maxRevision(...revisions: bigint[]): bigint {
  return revisions.reduce((a, b) => (a > b ? a : b), 0n);
}
