import type { ServerUnaryCall } from '@grpc/grpc-js';
import { roleOf, type Role } from '../pki/roles.js';
import { ManagerError } from '../runtime/errors.js';

/** The least that a method asks of its caller. Daemons may do all that admins may, since they forward for them. */
export type Access = 'viewer' | 'admin' | 'daemon';

const RANK: Record<Access, number> = { viewer: 0, admin: 1, daemon: 2 };

/** The caller's role, or undefined with `--insecure`, where nobody has one and everybody may call. */
export function authorise(
  call: Pick<ServerUnaryCall<unknown, unknown>, 'getAuthContext'>,
  access: Access,
  isSecure: boolean,
): Role | undefined {
  if (!isSecure) return undefined;
  const subject = call.getAuthContext().sslPeerCertificate?.subject;
  if (!subject) throw new ManagerError('denied', 'the caller has no certificate');
  const role = roleOf({ commonName: String(subject.CN ?? ''), organizations: [subject.O ?? []].flat() });
  if (RANK[role.role] >= RANK[access]) return role;
  if (access === 'daemon') throw new ManagerError('denied', 'only a daemon may make this call');
  throw new ManagerError('denied', "a viewer's certificate can only read the status", {
    hint: 'use one from `etcd-manager-ctl certs issue --role admin`',
  });
}
