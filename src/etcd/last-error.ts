import * as z from 'zod';

const LONGEST_ERROR = 400;
const zapLine = z.object({
  level: z.string(),
  msg: z.string(),
  error: z.string().optional(),
  /** From 3.6, a panic while applying the log is caught, and logged as "execute job failed" with this beside it. */
  panic: z.unknown().optional(),
});
const CAPNSLOG_LINE = /^\d{4}-\d\d-\d\d [\d:.]+ ([A-Z]) \| (?:[\w/]+: )?(.*)/;
/** Failures outside the logger: the Go runtime's, the flag parser's and the loader's. */
const BARE_FAILURE =
  /^(panic: |fatal error: |flag provided but|invalid value |error |.*: error while loading)/;
const REMOVED =
  /member has been permanently removed from the cluster|data-dir used by this member must be removed/;

interface Entry {
  severity: 'fatal' | 'error' | 'other';
  text: string;
}

/**
 * The line of a dead etcd's output that says why it ended: the first fatal one, as a panic is followed
 * by its consequences. An error counts only as the last word, since etcd survives most of them.
 */
export function lastError(output: string): string | undefined {
  const entries = output.split('\n').flatMap((line) => parse(line) ?? []);
  const final = entries.at(-1);
  const cause =
    entries.find(({ severity }) => severity === 'fatal') ?? (final?.severity === 'error' ? final : undefined);
  return cause?.text.replace(/\p{Cc}+/gu, ' ').slice(0, LONGEST_ERROR);
}

/** A removed member exits with status 0, so only its output tells. */
export function saysRemoved(output: string): boolean {
  return output.split('\n').some((line) => REMOVED.test(line) && isOwnRemoval(parse(line)?.text ?? ''));
}

/** Matches whole messages only: the same words can stand in a logged key or a peer's error. */
function isOwnRemoval(text: string): boolean {
  return new RegExp(`^(server error: )?(the )?(${REMOVED.source})\\.?$`).test(text);
}

function parse(line: string): Entry | undefined {
  if (line.startsWith('{')) return parseZap(line);
  const [, level, text] = CAPNSLOG_LINE.exec(line) ?? [];
  if (text !== undefined)
    return { severity: level === 'C' ? 'fatal' : level === 'E' ? 'error' : 'other', text };
  return BARE_FAILURE.test(line) ? { severity: 'fatal', text: line } : undefined;
}

function parseZap(line: string): Entry | undefined {
  try {
    const { level, msg, error, panic } = zapLine.parse(JSON.parse(line));
    // etcd logs its refusal of a setting as a warning, and exits.
    const fatal = level === 'fatal' || level === 'panic' || msg === 'failed to verify flags';
    // "discovery failed" heads every error at start, whatever its cause.
    const heading = msg === 'discovery failed' ? '' : msg;
    const cause = typeof panic === 'string' ? panic : JSON.stringify(panic);
    const text = [heading, error, cause].filter(Boolean).join(': ');
    return { severity: fatal ? 'fatal' : level === 'error' ? 'error' : 'other', text };
  } catch {
    return undefined;
  }
}
