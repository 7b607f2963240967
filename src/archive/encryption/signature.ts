// age hides data, but does not say who wrote it. So each object is also signed, together with its name in the store.
import { createHmac, createPublicKey, sign, verify } from 'node:crypto';
import * as z from 'zod';
import { ManagerError } from '../../runtime/errors.js';
import { toJson } from '../../runtime/json.js';
import { keyIdOf, type BackupKey } from './keys.js';

export const signatureSchema = z.object({ signer: z.string(), value: z.string() });
export type Signature = z.infer<typeof signatureSchema>;

export function signatureOf(key: BackupKey, objectKey: string, content: unknown): Signature {
  const value = sign(null, messageOf(objectKey, content), key.signingKey).toString('base64url');
  return { signer: key.signer, value };
}

/** The id of the key that signed this content under this name. Whether that key is the cluster's is for `trust.ts`. */
export function signerOf(signature: Signature, objectKey: string, content: unknown): string | undefined {
  try {
    const key = createPublicKey({ key: { kty: 'OKP', crv: 'Ed25519', x: signature.signer }, format: 'jwk' });
    const holds = verify(null, messageOf(objectKey, content), key, Buffer.from(signature.value, 'base64url'));
    return holds ? keyIdOf(signature.signer) : undefined;
  } catch {
    return undefined;
  }
}

/** As `signerOf`, for a JSON object whose `signature` covers all its other fields, known to this release or not. */
export function signerOfJson(text: string, objectKey: string): string | undefined {
  const { signature, ...fields } = JSON.parse(text) as { signature?: unknown };
  const parsed = signatureSchema.safeParse(signature);
  return parsed.success ? signerOf(parsed.data, objectKey, fields) : undefined;
}

/**
 * Tells a reader that has only its own identity that this signer was given its recipient. It also shows, without
 * fetching the data, whether that reader can decrypt it.
 */
export function voucherFor(recipient: string, keyId: string): string {
  return createHmac('sha256', recipient).update(`etcd-manager reader of ${keyId}`).digest('base64url');
}

export function notAuthentic(what: string, hint?: string): ManagerError {
  return new ManagerError('damaged', `${what} is not authentic: it was forged, changed or renamed`, { hint });
}

function messageOf(objectKey: string, content: unknown): Buffer {
  return Buffer.from(toJson(['etcd-manager archive', objectKey, content]));
}
