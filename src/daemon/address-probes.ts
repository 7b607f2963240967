import { DaemonChannel } from '../api/channel.js';
import { DaemonServiceService as DAEMON } from '../generated/etcdmanager/v1/daemon.js';
import { answersAt } from '../member/remote-member.js';
import type { AddressBook } from '../network/address-book.js';
import { addressAt, type PeerAddress } from '../network/discovery.js';
import type { AddressProbes } from '../node/namesakes.js';
import { serverNameOf } from '../pki/roles.js';
import type { DaemonContext } from './context.js';

/** Room for a first TLS handshake on a busy host. A member that has moved starts this much later at most. */
const IDENTIFY_MS = 3000;

export function addressProbes(
  { options, certificates }: DaemonContext,
  self: PeerAddress,
  book: AddressBook,
): AddressProbes {
  return {
    async daemonAt({ name, endpoint }) {
      let channel: DaemonChannel | undefined;
      try {
        const own = certificates.grpc();
        const tls = own && { ca: own.ca, cert: own.clientCert, key: own.key, serverName: serverNameOf(name) };
        channel = new DaemonChannel({ endpoint, tls });
        const caller = { clusterName: options.clusterName, ...self, callee: name };
        return await channel.call(DAEMON.identify, { caller }, { timeoutMs: IDENTIFY_MS });
      } catch {
        return undefined;
      } finally {
        channel?.close();
      }
    },
    etcdAt: (host, clusterId) => answersAt(host, clusterId, certificates),
    prefer({ name, endpoint }) {
      const address = addressAt(name, endpoint);
      if (!address) return;
      book.missed(name);
      book.heard(address);
    },
  };
}
