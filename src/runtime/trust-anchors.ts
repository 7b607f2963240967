/** OpenSSL's mark after a certificate: SEQUENCE { SEQUENCE { serverAuth, clientAuth } }. */
const TRUSTED_FOR_TLS = Buffer.from('3016301406082b0601050507030106082b06010505070302', 'hex');

/**
 * A bundle of CAs as Node's `ca` option must have it for each one to end a chain, as it does for etcd. Otherwise
 * OpenSSL trusts an intermediate only together with its root. grpc-js cannot pass on `allowPartialTrustChain`.
 */
export function trustAnchors(bundle: Buffer): Buffer {
  const marked = bundle
    .toString()
    .replace(/-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----/g, (_block, base64: string) => {
      const content = Buffer.concat([Buffer.from(base64, 'base64'), TRUSTED_FOR_TLS]).toString('base64');
      const lines = content.replace(/.{1,64}/g, '$&\n');
      return `-----BEGIN TRUSTED CERTIFICATE-----\n${lines}-----END TRUSTED CERTIFICATE-----\n`;
    });
  return Buffer.from(marked);
}
