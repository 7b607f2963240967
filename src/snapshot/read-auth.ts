import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { AuthState } from '../cluster/auth-state.js';
import { ignoring, ManagerError } from '../runtime/errors.js';
import { readBoltFile, type BoltBuckets } from './bolt-file.js';

const NAMED_USERS = 50;
const LIVE_READS = 20;

export async function authIn(buckets: BoltBuckets): Promise<AuthState> {
  const auth: AuthState = { enabled: false, revision: 0n, users: [], userCount: 0, roleCount: 0 };
  for await (const { key, value } of buckets('auth')) {
    if (key.toString() === 'authEnabled') auth.enabled = value[0] === 1;
    if (key.toString() === 'authRevision') auth.revision = value.readBigUInt64BE(0);
  }
  for await (const { key } of buckets('authUsers'))
    if (auth.userCount++ < NAMED_USERS) auth.users.push(key.toString());
  for (const roles = buckets('authRoles'); !(await roles.next()).done;) auth.roleCount++;
  return auth;
}

/**
 * Of a member's data, whether or not its etcd runs. Asking etcd would write to its log each time, and before 3.5 no
 * call shows a changed password. A running etcd may reuse a page in the middle of a read, so two must agree.
 * A reused root page shows no buckets, which would read as auth that is off, and alike each time.
 */
export async function authOfMember(dataDir: string): Promise<AuthState> {
  const file = path.join(dataDir, 'member/snap/db');
  let earlier: AuthState | undefined;
  for (let reads = 0; reads < LIVE_READS; reads++) {
    const auth = await readBoltFile(file, authIn, { needsBuckets: true }).catch(ignoring('damaged'));
    if (auth && isDeepStrictEqual(auth, earlier)) return auth;
    earlier = auth ?? earlier;
  }
  throw new ManagerError('unavailable', `etcd's users and roles could not be read from ${file}`);
}
