import { sameAddress } from '../../network/discovery.js';
import { ownAddress, safeName } from '../../options/address-kinds.js';
import { parsePart, parseValue, valueKind } from '../../options/value-kinds.js';
import { invalid } from '../../runtime/errors.js';

export interface NewHost {
  name: string;
  address: string;
}

const HINT = 'give each host as NAME=ADDRESS, such as etcd-a=10.0.0.1 etcd-b=10.0.0.2 etcd-c=10.0.0.3';

const namedAddress = valueKind('NAME=ADDRESS', (text): NewHost => {
  const [, name, address] = /^([^=]*)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || address === undefined) throw invalid('is not NAME=ADDRESS', HINT);
  return { name: parsePart(safeName, name), address: parsePart(ownAddress, address) };
});

/** The hosts of a new cluster, from arguments of their own or joined with commas as in `--peers`. */
export function readHosts(args: string[]): NewHost[] {
  const texts = args.flatMap((arg) => arg.split(',')).filter((text) => text.trim());
  const hosts = texts.map((text) => parseValue(namedAddress, text, 'HOSTS'));
  if (![1, 3, 5, 7].includes(hosts.length))
    throw invalid(`a cluster has 1, 3, 5 or 7 hosts, not ${hosts.length}`, HINT);
  for (const [at, { name, address }] of hosts.entries()) {
    const earlier = hosts.slice(0, at);
    // Each name becomes a folder, and some file systems ignore case.
    if (earlier.some((other) => other.name.toLowerCase() === name.toLowerCase()))
      throw invalid(`two hosts are named ${name}`, HINT);
    if (earlier.some((other) => sameAddress(other.address, address)))
      throw invalid(`two hosts have the address ${address}`, HINT);
    if (hosts.length > 1 && (address.startsWith('127.') || sameAddress(address, '::1'))) {
      throw invalid(
        `the other hosts cannot reach ${name} at ${address}`,
        'give its address on the network. To try a cluster on one machine, run `etcd-manager dev`',
      );
    }
  }
  return hosts;
}
