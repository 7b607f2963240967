import { isIP } from 'node:net';
import { matching, parsePart, valueKind, wholeNumber } from './value-kinds.js';
import { invalid } from '../runtime/errors.js';

/** Names go into paths, the hosts file and certificates, so they hold nothing that has a meaning there. */
export const safeName = matching(
  'NAME',
  /^\w[\w.-]{0,127}$/,
  'a valid name',
  'use up to 128 letters, digits, dots, dashes and underscores, and start with a letter or digit',
);

export const port = wholeNumber(1, 65_535, 'PORT');

const withoutBrackets = (text: string): string => text.replace(/^\[(.*)\]$/, '$1');
const isAddress = (text: string): boolean => isIP(text) !== 0 && !text.includes('%');

function isHostName(text: string): boolean {
  const labels = text.split('.');
  // A name that ends in a number is a mistyped IP address.
  return (
    text.length <= 253 && labels.every((label) => /^\w[\w-]{0,62}$/.test(label)) && !/(^|\.)\d+$/.test(text)
  );
}

export const listenAddress = valueKind('IP', (text): string => {
  const address = withoutBrackets(text);
  if (!isAddress(address)) throw invalid('is not an IP address', 'write it as in 10.0.0.1 or fd00::1');
  return address.toLowerCase();
});

export const ownAddress = valueKind('IP', (text): string => {
  const address = listenAddress.parse(text);
  if (/^[0.:]+$/.test(address)) {
    throw invalid('is not an address that other hosts can reach', 'give one address of this host');
  }
  return address;
});

export const host = valueKind('HOST', (text): string => {
  const bare = withoutBrackets(text);
  if (!isAddress(bare) && !isHostName(bare)) throw invalid('names no valid IP address or host');
  return bare.toLowerCase();
});

export const dnsSuffix = valueKind('DOMAIN', (text): string => {
  const domain = text.replace(/^\.|\.$/g, '');
  if (!isHostName(domain)) throw invalid('is not a domain name', 'write it as in internal.example.com');
  return domain;
});

export interface HostAndPort {
  host: string;
  port: number | undefined;
}

export const hostAndPort = valueKind('HOST[:PORT]', (text): HostAndPort => {
  if (isAddress(text)) return { host: host.parse(text), port: undefined };
  const [, name, digits] = /^(\[[^\]]*\]|[^:]*)(?::(\d+))?$/.exec(text) ?? [];
  if (name === undefined) {
    throw invalid('is not a host and port', 'write it with no scheme, as in 10.0.0.1:8000 or [fd00::1]:8000');
  }
  if (digits && (Number(digits) < 1 || Number(digits) > 65_535)) throw invalid('has no port from 1 to 65535');
  return { host: host.parse(name), port: digits ? Number(digits) : undefined };
});

export const peer = valueKind('NAME=HOST[:PORT]', (text): HostAndPort & { name: string } => {
  const [, name, place] = /^([^=]*)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || place === undefined) {
    throw invalid('is not NAME=HOST[:PORT]', 'write it as in etcd-a=10.0.0.1,etcd-b=10.0.0.2');
  }
  return { name: parsePart(safeName, name.trim()), ...parsePart(hostAndPort, place.trim()) };
});

/** etcd takes a scheme, a host and a port, and nothing else. The host may hold placeholders. */
export const etcdUrl = valueKind('URL', (text): string => {
  const hint = 'write it as in https://10.0.0.1:2379; the host may be __address__ or __name__';
  const [, scheme, place] = /^(https?):\/\/([^/]+:\d+)\/?$/i.exec(text) ?? [];
  if (!scheme || !place) throw invalid('is not an http or https URL with a port and no path', hint);
  const sample = place.replace('[__address__]', '[::1]').replace(/__(address|name)__/g, 'a');
  if (/__\w+__/.test(sample)) throw invalid('holds an unknown placeholder', hint);
  if (hostAndPort.parse(sample).port === undefined) throw invalid('needs brackets around its IPv6 address');
  return `${scheme.toLowerCase()}://${place}`;
});

export function portOfUrl(url: string): number {
  return Number(url.slice(url.lastIndexOf(':') + 1));
}
