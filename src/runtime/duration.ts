const UNIT_MS: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  μs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
  y: 365 * 86_400_000,
};

const LONGEST_TEXT = 64;

/** `6M` is months to systemd and to most people, and so is the `m` of `1y6m`. Go has only minutes. */
export function maybeMonths(text: string): boolean {
  return /[\d.] *M(?![a-zA-Z])/.test(text) || /y *[\d.]+ *m(?!s)/i.test(text);
}

/**
 * Reads Go's spelling (`1h0m0s`, `1.5s`, `0`) and kOps' days and years (`90d`). Undefined if it is neither, or
 * could mean months.
 */
export function parseDurationMs(text: string): number | undefined {
  const compact = text.trim().toLowerCase();
  if (compact.length > LONGEST_TEXT || maybeMonths(text)) return undefined;
  const sign = compact.startsWith('-') ? -1 : 1;
  const body = compact.replace(/^[-+]/, '');
  if (body === '0') return 0;
  let totalMs = 0;
  let read = 0;
  for (const [part, amount, unit] of body.matchAll(/(\d+\.?\d*|\.\d+)(ns|[uµμ]s|ms|[smhdy]) */gy)) {
    totalMs += Number(amount) * (UNIT_MS[unit ?? ''] ?? 0);
    read += part.length;
  }
  return read > 0 && read === body.length ? sign * totalMs : undefined;
}

/** The two largest units, such as `3h20m`. `parseDurationMs` reads it back. */
export function formatDuration(durationMs: number): string {
  if (durationMs < 0) return `-${formatDuration(-durationMs)}`;
  if (durationMs < 1000) return `${Math.round(durationMs)}ms`;
  const seconds = Math.round(durationMs / 1000);
  const parts = [
    [Math.floor(seconds / 86_400), 'd'],
    [Math.floor(seconds / 3600) % 24, 'h'],
    [Math.floor(seconds / 60) % 60, 'm'],
    [seconds % 60, 's'],
  ] as const;
  const first = parts.findIndex(([amount]) => amount > 0);
  return parts
    .slice(first, first + 2)
    .filter(([amount]) => amount > 0)
    .map((part) => part.join(''))
    .join('');
}
