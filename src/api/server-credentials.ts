import { experimental, ServerCredentials } from '@grpc/grpc-js';
import type { DaemonCertificates } from '../pki/daemon-certificates.js';
import { trustAnchors } from '../runtime/trust-anchors.js';

/** Mutual TLS with whatever certificate is current, so that a renewal needs no restart. */
export function serverCredentials(
  certificates: Pick<DaemonCertificates, 'grpc' | 'onRenewed'>,
): ServerCredentials {
  const initial = certificates.grpc();
  if (!initial) return ServerCredentials.createInsecure();
  const subscriptions = new Map<unknown, () => void>();
  const subscribe = (listener: unknown, send: (current: NonNullable<typeof initial>) => void): void => {
    const update = (): void => send(certificates.grpc() ?? initial);
    subscriptions.set(listener, certificates.onRenewed(update));
    // The server registers for updates only after it has added its listeners.
    process.nextTick(update);
  };
  const unsubscribe = (listener: unknown): void => {
    subscriptions.get(listener)?.();
    subscriptions.delete(listener);
  };
  const provider: experimental.CertificateProvider = {
    addCaCertificateListener: (listener) =>
      subscribe(listener, ({ ca }) => listener({ caCertificate: trustAnchors(ca) })),
    addIdentityCertificateListener: (listener) =>
      subscribe(listener, ({ serverCert, key }) => listener({ certificate: serverCert, privateKey: key })),
    removeCaCertificateListener: unsubscribe,
    removeIdentityCertificateListener: unsubscribe,
  };
  return experimental.createCertificateProviderServerCredentials(provider, provider, true);
}
