import { isIP } from 'node:net';
import { invalid } from '../runtime/errors.js';

export interface HostsEntry {
  host: string;
  address: string;
}

const MARKER = /^# (Begin|End) host entries managed by etcd-manager\[/;
const NAME = /^[\w.-]{1,253}$/;

/** A cluster's block as kOps writes it: a line per address, with lines and names sorted. */
export function renderBlock(clusterName: string, entries: HostsEntry[]): string[] {
  requireName(clusterName, 'cluster name');
  const names = new Map<string, Set<string>>();
  for (const { host, address } of entries) {
    requireName(host, 'host name');
    if (!isIP(address) || address.includes('%')) {
      throw invalid(`${JSON.stringify(address)}, given for ${host}, is not an IP address`);
    }
    names.set(address, (names.get(address) ?? new Set<string>()).add(host));
  }
  return [
    `# Begin host entries managed by etcd-manager[${clusterName}] - do not edit`,
    ...[...names].map(([address, hosts]) => `${address}\t${[...hosts].sort().join(' ')}`).sort(),
    `# End host entries managed by etcd-manager[${clusterName}]`,
  ];
}

/** The file with this block in it. One that is already right stays where it is, so two daemons do not take turns at the end. */
export function withBlock(text: string, block: string[]): string {
  const lines = text.split(/(?<=\n)/);
  const found = findBlocks(lines, block);
  const [only] = found;
  if (only && found.length === 1) {
    const present = lines.slice(only.first, only.last + 1).map((line) => line.trim());
    if (present.join('\n') === block.join('\n')) return text;
  }
  for (const { first, last } of found.reverse()) {
    const blanks = lines.slice(last + 1).findIndex((line) => line.trim() !== '');
    lines.splice(first, blanks < 0 ? Infinity : last - first + 1 + Math.min(blanks, 1));
  }
  const rest = lines.join('');
  const unfinished = rest !== '' && !rest.endsWith('\n');
  const gap = (unfinished ? '\n' : '') + (lines.at(-1)?.trim() ? '\n' : '');
  return `${rest}${gap}${block.join('\n')}\n`;
}

/** A begin marker counts only if the next marker is its own end; otherwise what follows it may be someone else's. */
function findBlocks(lines: string[], block: string[]): { first: number; last: number }[] {
  const found = [];
  let first: number | undefined;
  for (const [index, raw] of lines.entries()) {
    const line = raw.trim();
    if (!MARKER.test(line)) continue;
    if (line === block.at(-1) && first !== undefined) found.push({ first, last: index });
    first = line === block[0] ? index : undefined;
  }
  return found;
}

function requireName(name: string, what: string): void {
  if (NAME.test(name)) return;
  throw invalid(
    `the ${what} ${JSON.stringify(name)} cannot go into a hosts file`,
    'use letters, digits, dots, hyphens and underscores',
  );
}
