import type { MethodDefinition } from '@grpc/grpc-js';
import type { PeerInfo } from '../generated/kops/peers.js';
import type { AddressBook } from '../network/address-book.js';
import { addressAt, endpointOf, type PeerAddress } from '../network/discovery.js';

/** The way to the other daemons, of either kind. */
export interface Link {
  self: PeerAddress;
  book: AddressBook;
  /** The daemon itself has called from this address. */
  heard(address: PeerAddress): void;
  call<Request, Reply>(
    name: string,
    method: MethodDefinition<Request, Reply>,
    request: NoInfer<Request>,
    timeoutMs: number,
  ): Promise<Reply>;
}

export const CALL_MS = 3000;

export function peerInfoOf({ self, book }: Link, name: string): PeerInfo {
  const address = name === self.name ? self : book.addressOf(name);
  return { id: name, endpoints: address ? [endpointOf(address)] : [] };
}

/** The first usable endpoint. Names and addresses end up in the hosts file, so only plain ones pass. */
export function addressOf({ id, endpoints }: PeerInfo): PeerAddress | undefined {
  if (!/^\w[\w.-]{0,252}$/.test(id)) return undefined;
  return endpoints.map((endpoint) => addressAt(id, endpoint)).find(Boolean);
}
