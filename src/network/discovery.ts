import { isIP, isIPv6, SocketAddress } from 'node:net';

export interface PeerAddress {
  name: string;
  /** An IP address without brackets, or a host name. */
  host: string;
  /** The gRPC port. */
  port: number;
}

/** Says where daemons may be found. It gives addresses only: a name left out proves nothing. */
export interface Discovery {
  discover(signal: AbortSignal): Promise<PeerAddress[]>;
}

/** `host:port`, with an IPv6 address in brackets. */
export function endpointOf({ host, port }: { host: string; port: number }): string {
  return `${urlHost(host)}:${port}`;
}

/** The reverse of `endpointOf`. Undefined unless the host is an IP address. */
export function addressAt(name: string, endpoint: string): PeerAddress | undefined {
  const [, host = '', digits] = /^\[?(.+?)\]?:(\d{1,5})$/.exec(endpoint) ?? [];
  const port = Number(digits);
  return isIP(host) && port > 0 && port <= 65_535 ? { name, host, port } : undefined;
}

export function urlHost(host: string): string {
  return host.includes(':') ? `[${host}]` : host;
}

/** An IPv6 address has many spellings. */
export function sameAddress(one: string, other: string): boolean {
  const canonical = (address: string): string =>
    isIPv6(address) ? new SocketAddress({ address, family: 'ipv6' }).address : address;
  return canonical(one) === canonical(other);
}
