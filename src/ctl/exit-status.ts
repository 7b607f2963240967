import { hasCode } from '../runtime/errors.js';

export const EXIT = { done: 0, failed: 1, usage: 2, degraded: 3, unavailable: 4, interrupted: 130 } as const;
export type ExitStatus = (typeof EXIT)[keyof typeof EXIT];

export function exitStatusOf(error: unknown): ExitStatus {
  if (hasCode(error, 'usage')) return EXIT.usage;
  return hasCode(error, 'unavailable') ? EXIT.unavailable : EXIT.failed;
}
