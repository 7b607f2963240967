import type { Socket } from 'node:net';
import type { Server, TLSSocket } from 'node:tls';

/** OpenSSL's codes for a caller's certificate, where they do not speak for themselves. */
const UNTRUSTED = /^UNABLE_TO_|SELF_SIGNED|CERT_SIGNATURE_FAILURE/;

/** Tells of each caller that TLS turns away. One that only opens the port, as a health check does, is no news. */
export function reportFailedHandshakes(
  server: Server,
  report: (caller: string, reason: string) => void,
): void {
  // A socket that has closed knows its address only if it was asked before.
  server.prependListener('connection', (socket: Socket) => void socket.remoteAddress);
  server.prependListener('tlsClientError', (error: Error & { reason?: string }, socket: TLSSocket) => {
    const code = socket.authorizationError as unknown as string | null;
    const reason = code ? describe(code) : error.reason;
    const { _parent: tcp = socket } = socket as { _parent?: Socket };
    if (reason) report(tcp.remoteAddress ?? 'an unknown address', reason);
  });
}

function describe(code: string): string {
  return UNTRUSTED.test(code)
    ? `its certificate is not from a CA in this host's etcd-manager-ca.crt (${code})`
    : `its certificate is rejected: ${code.toLowerCase().replaceAll('_', ' ')}`;
}
