import * as z from 'zod';
import { bigintText } from '../runtime/json.js';
import { countOf } from './phrases.js';

/** etcd's own users, roles and switch. No revision of the keys shows a change to them. */
export const authVersionSchema = z.object({
  enabled: z.boolean(),
  /** etcd raises it with every change but `auth enable`. */
  revision: bigintText,
});
export type AuthVersion = z.infer<typeof authVersionSchema>;

export const authStateSchema = authVersionSchema.extend({
  /** The first few, by name. */
  users: z.array(z.string()),
  userCount: z.int(),
  roleCount: z.int(),
});
export type AuthState = z.infer<typeof authStateSchema>;

/** Whether nobody has ever touched it. Older releases start at revision 0, and newer ones at 1. */
export function isUntouched({ enabled, revision }: AuthVersion): boolean {
  return !enabled && revision <= 1n;
}

/** Within one history. A state that was not recorded passes for an untouched one, and for no other. */
export function sameAuth(one: AuthVersion | undefined, other: AuthVersion | undefined): boolean {
  return placeOf(one) === placeOf(other);
}

export function isLaterAuth(one: AuthVersion | undefined, other: AuthVersion | undefined): boolean {
  return placeOf(one) > placeOf(other);
}

function placeOf(auth: AuthVersion | undefined): bigint {
  return !auth || isUntouched(auth) ? 0n : 2n * auth.revision + BigInt(auth.enabled);
}

/** `on, with 2 users ("app", "root") and 1 role`. */
export function describeAuth({ enabled, users, userCount, roleCount }: AuthState): string {
  const state = enabled ? 'on' : 'off';
  if (userCount + roleCount === 0) return `${state}, with no users`;
  const names = userCount > 0 ? ` (${quotedNames(users)}${userCount > users.length ? ', ...' : ''})` : '';
  return `${state}, with ${countOf(userCount, 'user')}${names} and ${countOf(roleCount, 'role')}`;
}

/** A user's name may hold anything. */
function quotedNames(names: string[]): string {
  return names.map((name) => JSON.stringify(name)).join(', ');
}

export const OPENS_EVERY_KEY =
  "etcd's auth is on now and will be off: every client that can connect may then read and write every key";

/** For a restore's plan. `of` names the data, and either state is undefined where it is not known. */
export function authNotes(
  of: string,
  restored: AuthState | undefined,
  present: AuthVersion | undefined,
): { step: string; warnings: string[] } {
  const returns = `return etcd's auth to its state in ${of}`;
  if (!restored) {
    return {
      step: `${returns}, which is not known here`,
      warnings: present?.enabled
        ? ["etcd's auth is on now and may be off afterwards; check with `etcdctl auth status`"]
        : [],
    };
  }
  const locksOut =
    "etcd's auth is off now and will be on: a client gets in only as one of its users, by password or by its certificate's common name";
  const switches = present !== undefined && present.enabled !== restored.enabled;
  return {
    step: `${returns}: ${describeAuth(restored)}`,
    warnings: switches ? [restored.enabled ? locksOut : OPENS_EVERY_KEY] : [],
  };
}

/** For the plans of an import whose source has auth on. */
export function describeClientUsers(users: string[]): string {
  return (
    `etcd's auth is on and stays on, with the users ${quotedNames(users)}. A client without a password gets in only if its certificate has its user as the common name: ` +
    'make one for each with `etcd-manager-ctl certs issue --role etcd-client --name USER` before the cut-over'
  );
}
