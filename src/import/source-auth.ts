import { createHash } from 'node:crypto';
import type {
  IAuthRoleGetResponse,
  IAuthRoleListResponse,
  IAuthStatusResponse,
  IAuthUserGetResponse,
  IAuthUserListResponse,
} from 'etcd3';
import { minorOf } from '../cluster/spec.js';
import { callEtcd } from '../etcd/calls.js';
import type { EtcdClient } from '../etcd/client.js';
import { ManagerError, ignoring } from '../runtime/errors.js';

// A snapshot brings etcd's users, roles and switch along, but no watch shows a change to them.

export interface AuthStatus {
  enabled: boolean;
  /** Old releases do not give it, and so hide a changed password. */
  revision: bigint | undefined;
}

export async function authStatusOf(client: EtcdClient, signal?: AbortSignal): Promise<AuthStatus> {
  // The call goes through the log, where a member before 3.5 would not know it. A URL may serve gRPC alone.
  const version = await client.clusterVersion({ signal }).catch(() => undefined);
  if (minorOf(version ?? '') >= 5) {
    const status = await callEtcd<IAuthStatusResponse>(client, 'Auth.AuthStatus', {}, { signal });
    return { enabled: status.enabled, revision: BigInt(status.authRevision) };
  }
  const enabled = await refusesLogin(client, signal);
  const revision = version ? await client.metric('etcd_debugging_auth_revision', { signal }) : undefined;
  return { enabled, revision: revision === undefined ? undefined : BigInt(revision) };
}

/** It takes the root role while auth is on, as a snapshot does. */
export async function usersOf(client: EtcdClient, signal?: AbortSignal): Promise<string[]> {
  return (await callEtcd<IAuthUserListResponse>(client, 'Auth.UserList', {}, { signal })).users;
}

/** Changes whenever this cluster's auth does. */
export async function authMarkOf(client: EtcdClient, signal?: AbortSignal): Promise<string> {
  const { enabled, revision } = await authStatusOf(client, signal);
  return revision === undefined
    ? `grants/${enabled}/${await digestOfGrants(client, signal)}`
    : `revision/${enabled}/${revision}`;
}

/** Marks that were made in different ways, as before and after an upgrade, show nothing. */
export function marksDiffer(one: string, other: string): boolean {
  return one !== other && one.split('/')[0] === other.split('/')[0];
}

/** Fails with `conflict` if the source's auth has changed since the snapshot that the copy was made from. */
export async function verifyAuth(source: EtcdClient, copy: EtcdClient, signal?: AbortSignal): Promise<void> {
  const [theirs, ours] = await Promise.all([authStatusOf(source, signal), authStatusOf(copy, signal)]);
  const isSame =
    theirs.enabled === ours.enabled &&
    (theirs.revision !== undefined && ours.revision !== undefined
      ? theirs.revision === ours.revision
      : (await digestOfGrants(source, signal)) === (await digestOfGrants(copy, signal)));
  if (!isSame) throw new ManagerError('conflict', "the source's users, roles or auth switch have changed");
}

/** With auth off, a login is refused for that reason. */
async function refusesLogin(client: EtcdClient, signal: AbortSignal | undefined): Promise<boolean> {
  const login = callEtcd(client, 'Auth.Authenticate', {}, { signal }).catch(
    ignoring(/authentication failed/),
  );
  return (await login.then(() => true, ignoring(/authentication is not enabled/))) ?? false;
}

async function digestOfGrants(client: EtcdClient, signal: AbortSignal | undefined): Promise<string> {
  const ask = <T>(method: string, request = {}): Promise<T> =>
    callEtcd(client, `Auth.${method}`, request, { signal });
  const hash = createHash('sha256');
  for (const name of await usersOf(client, signal))
    hash.update(JSON.stringify(['user', name, (await ask<IAuthUserGetResponse>('UserGet', { name })).roles]));
  for (const role of (await ask<IAuthRoleListResponse>('RoleList')).roles) {
    // Newer releases make up a permission for this one.
    const { perm } = role === 'root' ? { perm: [] } : await ask<IAuthRoleGetResponse>('RoleGet', { role });
    const grants = perm.map(({ permType, key, range_end: end }) => [permType, key, end]);
    hash.update(JSON.stringify(['role', role, grants]));
  }
  return hash.digest('hex');
}
