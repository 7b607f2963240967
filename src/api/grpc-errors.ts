import { Metadata, status, type ServiceError, type StatusObject } from '@grpc/grpc-js';
import { hintOf, ManagerError, messageOf, type ErrorCode } from '../runtime/errors.js';
import { tlsFaultIn } from '../runtime/tls-fault.js';

const HINT_TRAILER = 'hint-bin';

const STATUS_OF: Record<ErrorCode, status> = {
  usage: status.INVALID_ARGUMENT,
  'not-found': status.NOT_FOUND,
  conflict: status.ABORTED,
  refused: status.FAILED_PRECONDITION,
  denied: status.PERMISSION_DENIED,
  unavailable: status.UNAVAILABLE,
  damaged: status.DATA_LOSS,
  failed: status.UNKNOWN,
};

/** grpc-js's own words for a connection that ended under a call, some of them with the code INTERNAL. */
const BROKEN_CONNECTION =
  /^(Connection dropped|Stream refused|Received RST_STREAM|Write (error|failed)|(read|write) E[A-Z]+$)/;

/** How grpc-js reports a connection that was made, and ended before its first word. */
const HUNG_UP = /\(\d{4}-[\d:.T-]+Z\)$|before starting HTTP\/2/;
const HANDSHAKE_HINT = 'check that both ends have the CAs of the same cluster, and clocks that agree';

/** The status that a handler's error travels as, with its hint in a trailer. */
export function toStatus(error: unknown): StatusObject {
  const metadata = new Metadata();
  const ours = error instanceof ManagerError ? error : undefined;
  if (ours?.hint) metadata.set(HINT_TRAILER, Buffer.from(ours.hint));
  return { code: STATUS_OF[ours?.code ?? 'failed'], details: messageOf(error), metadata };
}

export function fromStatus(cause: ServiceError, endpoint: string, isSecure = false): ManagerError {
  if (cause.code === status.DEADLINE_EXCEEDED || cause.code === status.CANCELLED) {
    return new ManagerError('unavailable', `${endpoint} did not answer in time`, { cause });
  }
  if (BROKEN_CONNECTION.test(cause.details))
    return new ManagerError('unavailable', `the connection to ${endpoint} broke`, { cause });
  const transportFault =
    /^No connection established\. Last error: (?:Error: )?(.*?)\.?(?: Resolution note:.*)?$/s.exec(
      cause.details,
    );
  const fault = (isSecure && transportFault?.[1]) || '';
  const hungUp = 'it hung up, as a daemon does on a certificate that it rejects; its log says why';
  const rejection = tlsFaultIn(fault) ?? (HUNG_UP.test(fault) ? hungUp : undefined);
  if (rejection) {
    const message = `the TLS handshake with ${endpoint} failed: ${rejection}`;
    return new ManagerError('unavailable', message, { hint: HANDSHAKE_HINT, cause });
  }
  if (transportFault) {
    const why = transportFault[1]?.includes('ECONNREFUSED')
      ? 'connection refused'
      : transportFault[1]?.trim();
    return new ManagerError('unavailable', `cannot reach ${endpoint}: ${why}`, { cause });
  }
  const code = (Object.keys(STATUS_OF) as ErrorCode[]).find((name) => STATUS_OF[name] === cause.code);
  const hint = cause.metadata.get(HINT_TRAILER)[0]?.toString();
  return new ManagerError(code ?? 'failed', cause.details, { hint, cause });
}

/** The other end is a daemon, but not one that has this method. */
export function isUnimplemented(error: unknown): boolean {
  return hasStatus(error, status.UNIMPLEMENTED);
}

/** Something answers at the address, but one end does not trust the other. */
export function isFailedHandshake(error: unknown): boolean {
  return hintOf(error) === HANDSHAKE_HINT;
}

export function isTimeout(error: unknown): boolean {
  return hasStatus(error, status.DEADLINE_EXCEEDED);
}

function hasStatus(error: unknown, code: status): boolean {
  return error instanceof ManagerError && (error.cause as Partial<ServiceError> | undefined)?.code === code;
}
