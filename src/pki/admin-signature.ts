import { createPrivateKey, sign, verify, X509Certificate, type KeyObject } from 'node:crypto';
import type { AdminSignature } from '../store/commands.js';
import { parseCertificates } from './pem.js';
import { roleOf } from './roles.js';

/** Ed25519 takes no separate digest. */
const digestFor = ({ asymmetricKeyType }: KeyObject): string | null =>
  asymmetricKeyType === 'ed25519' ? null : 'sha256';

export function signAsAdmin(text: string, { cert, key }: { cert: Buffer; key: Buffer }): AdminSignature {
  const privateKey = createPrivateKey(key);
  const signature = sign(digestFor(privateKey), Buffer.from(text), privateKey);
  return { certificate: cert.toString(), signature: signature.toString('base64') };
}

/** The signer's common name, if one of these CAs issued its certificate, that is current, and it is no viewer's. */
export function adminWhoSigned(
  text: string,
  { certificate, signature }: AdminSignature,
  { authorities, nowMs }: { authorities: Buffer; nowMs: number },
): string | undefined {
  try {
    const leaf = new X509Certificate(certificate);
    const trusted = parseCertificates(authorities.toString(), 'the CA');
    const isIssued = trusted.some((ca) => leaf.verify(ca.publicKey));
    const isCurrent = Date.parse(leaf.validFrom) <= nowMs && nowMs <= Date.parse(leaf.validTo);
    const { CN = '', O = [] } = leaf.toLegacyObject().subject ?? {};
    const { role } = roleOf({ commonName: String(CN), organizations: [O].flat() });
    const holds = verify(
      digestFor(leaf.publicKey),
      Buffer.from(text),
      leaf.publicKey,
      Buffer.from(signature, 'base64'),
    );
    return isIssued && isCurrent && role !== 'viewer' && holds ? String(CN) : undefined;
  } catch {
    // Anyone who can write to the store chooses these bytes.
    return undefined;
  }
}
