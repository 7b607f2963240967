import { redact } from './redact.js';

/** What kind of fault it is. This decides the exit status and the gRPC status, never the wording. */
export type ErrorCode =
  | 'usage'
  | 'not-found'
  /** A condition did not hold, because someone else got there first. */
  | 'conflict'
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

/** The command line, a setting or an argument is wrong. */
export function invalid(message: string, hint?: string): ManagerError {
  return new ManagerError('usage', message, { hint });
}

/** Understood, but unsafe or impossible as things stand. */
export function refused(message: string, hint?: string): ManagerError {
  return new ManagerError('refused', message, { hint });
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

/** Our own codes and Node's, such as `ENOENT`. */
type Code = ErrorCode | `E${string}`;
export function hasCode(error: unknown, ...codes: Code[]): boolean {
  return error instanceof Error && 'code' in error && codes.some((code) => code === error.code);
}

/** For `.catch`: a failure with one of these codes, or with a message that matches, gives undefined. */
export function ignoring(...expected: (Code | RegExp)[]): (error: unknown) => undefined {
  return (error) => {
    const isExpected = (kind: Code | RegExp): boolean =>
      kind instanceof RegExp ? kind.test(messageOf(error)) : hasCode(error, kind);
    if (!expected.some(isExpected)) throw error;
  };
}

/** For `.catch`: gives a failure with this code the hint that only the caller knows. */
export function hinting(code: ErrorCode, hint: string): (cause: unknown) => never {
  return (cause) => {
    throw hasCode(cause, code) ? new ManagerError(code, messageOf(cause), { hint, cause }) : cause;
  };
}
