import { invalid } from '../runtime/errors.js';

/** A member's name goes into URLs, certificates, paths and the hosts file. */
export function isMemberName(name: string): boolean {
  return /^[\w-][\w.-]{0,252}$/.test(name);
}

/** `source` says where the name was read. */
export function checkMemberName(name: string, source: string): string {
  if (isMemberName(name)) return name;
  throw invalid(
    `${source} gives the member name ${JSON.stringify(name.slice(0, 80))}`,
    'a name is made of letters, digits, dots, hyphens and underscores',
  );
}
