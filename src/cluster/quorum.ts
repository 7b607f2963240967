/** A member or a quorum that is away for less may be back by itself: after a restart, an election or a stall. */
export const OUTAGE_MS = 10_000;

export function quorumOf(voters: number): number {
  return Math.floor(voters / 2) + 1;
}

/** Whether the names include a majority of the electorate. Names outside it do not count. */
export function isMajority(electorate: readonly string[], names: Iterable<string>): boolean {
  const present = new Set(names);
  return electorate.filter((name) => present.has(name)).length >= quorumOf(electorate.length);
}
