/** OpenSSL's and Node's words for a certificate that either end rejects, or for a port without TLS. */
const FAILED_HANDSHAKE = /certificate|altnames|SSL routines|subtree violation|critical extension/;

/** Why a handshake failed, without OpenSSL's codes. Undefined if the connection's error is about something else. */
export function tlsFaultIn(connectionError: string): string | undefined {
  if (!FAILED_HANDSHAKE.test(connectionError)) return undefined;
  return (
    /SSL routines:[^:]*:([^:]+)/.exec(connectionError)?.[1] ??
    connectionError.replace(/; if the root CA.*/s, '').trim()
  );
}
