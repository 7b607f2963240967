import { setTimeout as delay } from 'node:timers/promises';

/** Generous, since it only bounds a failure: no test passes or fails by how fast the machine is. */
export const PATIENCE_MS = 90_000;

/** Polls until the check gives something truthy, and returns that. A check that throws is tried again. */
export async function until<T>(
  what: string,
  check: () => T | Promise<T>,
  { timeoutMs = PATIENCE_MS, everyMs = 150 } = {},
): Promise<NonNullable<Exclude<T, false>>> {
  const deadline = performance.now() + timeoutMs;
  let lastError;
  for (;;) {
    try {
      const result = await check();
      if (result) return result as NonNullable<Exclude<T, false>>;
    } catch (error) {
      lastError = error;
    }
    if (performance.now() > deadline) throw new Error(`gave up waiting for ${what}`, { cause: lastError });
    await delay(everyMs);
  }
}
