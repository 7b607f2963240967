/** What the holder of a certificate from the daemons' CA may do. */
export type Role = { role: 'daemon'; name: string } | { role: 'admin' } | { role: 'viewer' };

export const VIEWER_ORGANIZATION = 'etcd-manager:viewers';
export const ADMIN_ORGANIZATION = 'etcd-manager:admins';

/** In every daemon's server certificate, for callers that know an address but not who is there. */
export const ANY_DAEMON_NAME = 'etcd-manager-server';

const CLIENT_PREFIX = 'etcd-manager-client-';

/** The name that daemons, kOps' too, verify when they call the daemon of this member. */
export function serverNameOf(name: string): string {
  return `${ANY_DAEMON_NAME}-${name}`;
}

export function clientNameOf(name: string): string {
  return CLIENT_PREFIX + name;
}

/** For a certificate that TLS has verified. The viewer's mark wins, so no common name can raise a viewer. */
export function roleOf(subject: { commonName: string; organizations: readonly string[] }): Role {
  if (subject.organizations.includes(VIEWER_ORGANIZATION)) return { role: 'viewer' };
  const name = subject.commonName.startsWith(CLIENT_PREFIX) && subject.commonName.slice(CLIENT_PREFIX.length);
  return name ? { role: 'daemon', name } : { role: 'admin' };
}
