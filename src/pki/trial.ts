import { once } from 'node:events';
import { Duplex, PassThrough } from 'node:stream';
import { connect, createServer, type TLSSocket } from 'node:tls';
import { placeOf } from '../etcd/peer-port.js';
import { listenersOf } from '../etcd/settings.js';
import { withDeadline } from '../runtime/deadline.js';
import { readIfPresent } from '../runtime/durable-file.js';
import { hasCode, ManagerError, messageOf, refused } from '../runtime/errors.js';
import { trustAnchors } from '../runtime/trust-anchors.js';
import { hasConstraintsThatGoLacks, keyFormThatGoLacks, newQuickKey, type Subject } from '../runtime/x509.js';
import { type Authority, type AuthorityName, loadAuthority, MANAGER_CA } from './authority.js';
import { type EtcdCertificateRequest, etcdSubjects } from './etcd-certificates.js';
import { issue } from './issue.js';
import { type Identity, LOOPBACK, serverSubject } from './own-certificates.js';
import { keyPem } from './pem.js';
import { ANY_DAEMON_NAME } from './roles.js';

const ANSWER_MS = 2000;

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
  if (name !== MANAGER_CA) refuseWhatGoLacks(authority);
  const hosts = name === MANAGER_CA ? [ANY_DAEMON_NAME, ...LOOPBACK] : LOOPBACK;
  await trySubject(authority, { commonName: 'etcd-manager', hosts, usages: ['server'] }, nowMs);
  return authority;
}

/** Refuses CAs that cannot sign this host's real names, or whose certificates its running etcd would turn away. */
export async function tryOnHost(
  { manager, peers, clients }: Partial<Record<'manager' | 'peers' | 'clients', Authority | undefined>>,
  identity: Identity,
  request: Omit<EtcdCertificateRequest, 'dir'>,
  nowMs: number,
): Promise<void> {
  if (manager) await trySubject(manager, serverSubject(identity), nowMs);
  const subjects = etcdSubjects(request, identity);
  const env = request.runningEnv?.() ?? {};
  for (const [authority, port, prefix] of [
    [peers, 'peer', 'ETCD_PEER_'],
    [clients, 'client', 'ETCD_'],
  ] as const) {
    if (!authority) continue;
    const offered = await trySubject(authority, subjects[port], nowMs);
    const url = listenersOf(env)[port];
    if (!url?.startsWith('https:') || (await answerTo(url, offered)) !== 'rejected') continue;
    // An etcd that rejects even its own certificate, as it does once its CA has expired, has nothing to lose.
    const own = await Promise.all(
      ['CERT', 'KEY'].map((file) => readIfPresent(env[`${prefix}${file}_FILE`] ?? '')),
    );
    if ((await answerTo(url, { cert: own[0], key: own[1] })) !== 'accepted') continue;
    throw refused(
      `the running etcd rejects the certificates that ${authority.certFile} signs`,
      'put the earlier files back. etcd must trust a new CA before that signs: see "Replacing the CAs" in docs/reference/certificates.md',
    );
  }
}

/** The handshake below is OpenSSL's, which takes more than etcd does. */
function refuseWhatGoLacks({ certFile, certificates, signer }: Authority): void {
  const form = certificates.map(keyFormThatGoLacks).find(Boolean);
  if (form) {
    throw refused(
      `${certFile} has an EC key ${form}, which etcd cannot read`,
      'convert the key with openssl ec -conv_form uncompressed -param_enc named_curve, and have the CA issued again',
    );
  }
  if (!hasConstraintsThatGoLacks(signer)) return;
  throw refused(
    `${certFile} has critical name constraints of a kind that etcd rejects, such as dirName`,
    'have it issued again with constraints on DNS names, IP addresses, email addresses and URIs alone',
  );
}

async function trySubject(
  authority: Authority,
  subject: Subject,
  nowMs: number,
): Promise<Record<'cert' | 'key', Buffer>> {
  const privateKey = newQuickKey();
  const { pem } = issue(authority, subject, privateKey, { nowMs, validityMs: 3_600_000 });
  const pair = { cert: pem, key: keyPem(privateKey) };
  await handshake({ ca: trustAnchors(authority.bundle), ...pair }).catch((cause: unknown) => {
    // The dates have been checked, by the caller's clock.
    if (/expired|not yet valid/.test(messageOf(cause))) return;
    const hint = /subtree|name constraint/.test(messageOf(cause))
      ? `its name constraints must allow ${[...new Set(subject.hosts)].join(', ')}, and every member's names and addresses`
      : 'have it issued again without that fault, or make CAs with etcd-manager-ctl certs init';
    const message = `TLS rejects the certificates that ${authority.certFile} signs: ${messageOf(cause)}`;
    throw new ManagerError('refused', message, { hint, cause });
  });
  return pair;
}

/** Only before TLS 1.3 does a server judge the caller's certificate within the handshake. */
async function answerTo(
  url: string,
  pair: Record<'cert' | 'key', Buffer | undefined>,
): Promise<'accepted' | 'rejected' | 'unknown'> {
  let socket: TLSSocket | undefined;
  try {
    socket = connect({ ...placeOf(url), ...pair, maxVersion: 'TLSv1.2', rejectUnauthorized: false });
    const connected = once(
      socket.on('error', () => {}),
      'secureConnect',
    );
    await withDeadline(ANSWER_MS, undefined, () => connected);
    return 'accepted';
  } catch (error) {
    return /alert/.test(messageOf(error)) || hasCode(error, 'ECONNRESET', 'EPIPE') ? 'rejected' : 'unknown';
  } finally {
    socket?.destroy();
  }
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
