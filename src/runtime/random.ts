import { randomBytes } from 'node:crypto';

/** Chance, as a seam that the simulator replaces. */
export interface Random {
  /** From 0 up to but not including 1. */
  fraction(): number;
  /** 16 random bytes as 22 characters of base64url, the form of kOps' ids and cluster tokens. */
  token(): string;
}

export const systemRandom: Random = {
  fraction: () => Math.random(),
  token: () => randomBytes(16).toString('base64url'),
};

/** Doubles with each failure up to a cap. The upper half is jittered, so that hosts do not retry in step. */
export function backoffMs(
  failures: number,
  range: { firstMs: number; maxMs: number },
  random: Random,
): number {
  const ceilingMs = Math.min(range.maxMs, range.firstMs * 2 ** Math.max(0, failures - 1));
  return Math.round((ceilingMs * (1 + random.fraction())) / 2);
}
