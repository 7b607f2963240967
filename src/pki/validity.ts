import type { X509Certificate } from 'node:crypto';
import { timeOf } from '../cluster/phrases.js';
import { formatDuration } from '../runtime/duration.js';

const DAY_MS = 86_400_000;

/** Replacing a CA takes several rolling restarts, and work on every client. */
export const CA_WARNING_MS = 90 * DAY_MS;
export const CLIENT_WARNING_MS = 30 * DAY_MS;

export interface Validity {
  notBeforeMs: number;
  notAfterMs: number;
}

export function validityOf(certificate: X509Certificate): Validity {
  return { notBeforeMs: Date.parse(certificate.validFrom), notAfterMs: Date.parse(certificate.validTo) };
}

/** The end of a sentence about a certificate that is not valid now, or will not be within `warningMs`. */
export function validityProblem(validity: Validity, nowMs: number, warningMs = 0): string | undefined {
  const { notBeforeMs, notAfterMs } = validity;
  if (nowMs < notBeforeMs) return `is not valid until ${timeOf(notBeforeMs)}`;
  if (nowMs >= notAfterMs) return `expired on ${timeOf(notAfterMs)}`;
  if (notAfterMs - nowMs >= warningMs) return undefined;
  return `expires on ${timeOf(notAfterMs)}, in ${formatDuration(notAfterMs - nowMs)}`;
}
