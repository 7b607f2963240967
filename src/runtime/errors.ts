import { redact } from './redact.js';

/** What kind of fault it is. This decides the exit status and the gRPC status, never the wording. */
export type ErrorCode =
  /** The command line, a setting or an argument is wrong. */
  | 'usage'
  | 'not-found'
  /** A condition did not hold, because someone else got there first. */
  | 'conflict'
  /** Understood, but unsafe or impossible as things stand. */
  | 'refused'
  | 'denied'
  /** Something did not answer. The call may or may not have taken effect. */
  | 'unavailable'
  /** Stored data is unreadable, or from a newer release. */
  | 'damaged'
  | 'failed';

/** The one error class: the message names the cause, and the hint the next step. */
export class ManagerError extends Error {
  override readonly name = 'ManagerError';
  readonly code: ErrorCode;
  readonly hint: string | undefined;

  constructor(
    code: ErrorCode,
    message: string,
    options: { hint?: string | undefined; cause?: unknown } = {},
  ) {
    super(redact(message), { cause: options.cause });
    this.code = code;
    this.hint = options.hint && redact(options.hint);
  }
}

/** A library's error may name a URL with its password. */
export function messageOf(error: unknown): string {
  return redact(error instanceof Error ? error.message : String(error));
}

export function hintOf(error: unknown): string | undefined {
  return error instanceof ManagerError ? error.hint : undefined;
}

/** The message and its hint on one line, for logs and status. */
export function explain(error: unknown): string {
  const hint = hintOf(error);
  return hint ? `${messageOf(error)}; ${hint}` : messageOf(error);
}

/** Matches our own codes and Node's, such as `ENOENT`. */
export function hasCode(error: unknown, ...codes: (ErrorCode | `E${string}`)[]): boolean {
  return error instanceof Error && 'code' in error && codes.some((code) => code === error.code);
}
