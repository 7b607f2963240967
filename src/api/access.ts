import { Metadata, type ServerUnaryCall } from '@grpc/grpc-js';
import { roleOf, type Role } from '../pki/roles.js';
import { ManagerError } from '../runtime/errors.js';

/** The least that a method asks of its caller. Daemons may do all that admins may, since they forward for them. */
export type Access = 'viewer' | 'admin' | 'daemon';

export interface Identity {
  /** Undefined with `--insecure`, where nobody has one and everybody may call. */
  role: Role | undefined;
  /** The common name in the certificate of whoever asked first. */
  name: string;
  /** Where this call came from: an address, or the daemon that forwarded it. */
  via: string;
}

export type IncomingCall = Pick<ServerUnaryCall<unknown, unknown>, 'getAuthContext' | 'getPeer' | 'metadata'>;

const RANK: Record<Access, number> = { viewer: 0, admin: 1, daemon: 2 };
const ON_BEHALF_OF = 'on-behalf-of-bin';
const LONGEST_NAME = 128;

/** Names the caller for whom a daemon forwards a request. */
export function metadataFor(onBehalfOf: string | undefined): Metadata {
  const metadata = new Metadata();
  if (onBehalfOf) metadata.set(ON_BEHALF_OF, Buffer.from(onBehalfOf));
  return metadata;
}

/** Only a daemon is believed when it says that it calls for someone else. */
export function identify(call: IncomingCall): Identity {
  const subject = call.getAuthContext()?.sslPeerCertificate?.subject;
  const commonName = String(subject?.CN ?? '');
  const role = subject && roleOf({ commonName, organizations: [subject.O ?? []].flat() });
  const address = call.getPeer().replace(/:\d+$/, '');
  const first = role?.role === 'daemon' && call.metadata.get(ON_BEHALF_OF)[0]?.toString();
  if (first) return { role, name: first.slice(0, LONGEST_NAME), via: role.name };
  return { role, name: commonName.slice(0, LONGEST_NAME) || 'an unnamed caller', via: address };
}

export function authorise({ role }: Identity, access: Access): void {
  if (!role) throw new ManagerError('denied', 'the caller has no certificate');
  if (RANK[role.role] >= RANK[access]) return;
  if (access === 'daemon') throw new ManagerError('denied', 'only a daemon may make this call');
  throw new ManagerError('denied', "a viewer's certificate can only read the status", {
    hint: 'use one from `etcd-manager-ctl certs issue --role admin`',
  });
}
