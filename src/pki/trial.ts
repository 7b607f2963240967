import { once } from 'node:events';
import { Duplex, PassThrough } from 'node:stream';
import { connect, createServer, type TLSSocket } from 'node:tls';
import { ManagerError, messageOf } from '../runtime/errors.js';
import { trustAnchors } from '../runtime/trust-anchors.js';
import { newQuickKey } from '../runtime/x509.js';
import { type Authority, type AuthorityName, loadAuthority, MANAGER_CA } from './authority.js';
import { issue } from './issue.js';
import { LOOPBACK } from './own-certificates.js';
import { keyPem } from './pem.js';
import { ANY_DAEMON_NAME } from './roles.js';

/** As `loadAuthority`, and also refuses a CA whose certificates TLS would reject, as it does under name constraints. */
export async function loadWorkingAuthority(
  pkiDir: string,
  name: AuthorityName,
  nowMs: number,
): Promise<Authority> {
  return tryAuthority(await loadAuthority(pkiDir, name, nowMs), name, nowMs);
}

export async function tryAuthority(
  authority: Authority,
  name: AuthorityName,
  nowMs: number,
): Promise<Authority> {
  const hosts = name === MANAGER_CA ? [ANY_DAEMON_NAME, ...LOOPBACK] : LOOPBACK;
  const privateKey = newQuickKey();
  const subject = { commonName: 'etcd-manager', hosts, usages: ['server' as const] };
  const { pem } = issue(authority, subject, privateKey, { nowMs, validityMs: 3_600_000 });
  await handshake({ ca: trustAnchors(authority.bundle), cert: pem, key: keyPem(privateKey) }).catch(
    (cause: unknown) => {
      // The dates have been checked, by the caller's clock.
      if (/expired|not yet valid/.test(messageOf(cause))) return;
      const hint = /subtree|name constraint/.test(messageOf(cause))
        ? `its name constraints must allow ${hosts.join(', ')}, and the members' names and addresses`
        : 'have it issued again without that fault, or make CAs with etcd-manager-ctl certs init';
      const message = `TLS rejects the certificates that ${authority.certFile} signs: ${messageOf(cause)}`;
      throw new ManagerError('refused', message, { hint, cause });
    },
  );
  return authority;
}

/** Both ends are in memory. */
async function handshake({ ca, cert, key }: Record<'ca' | 'cert' | 'key', Buffer>): Promise<void> {
  const [up, down] = [new PassThrough(), new PassThrough()];
  const ignore = (): void => {};
  const ends = [
    Duplex.from({ readable: up, writable: down }).on('error', ignore),
    Duplex.from({ readable: down, writable: up }).on('error', ignore),
  ] as const;
  createServer({ cert, key }, (socket: TLSSocket) => socket.on('error', ignore)).emit('connection', ends[0]);
  const client = connect({ socket: ends[1], ca, servername: 'localhost' }).on('error', ignore);
  try {
    await once(client, 'secureConnect');
  } finally {
    for (const end of [client, ...ends]) end.destroy();
  }
}
