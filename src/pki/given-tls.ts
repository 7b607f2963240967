import { invalid, refused } from '../runtime/errors.js';
import { keyPem, parseCertificates, parseKey } from './pem.js';
import { allows } from './usages.js';
import { validityOf, validityProblem } from './validity.js';

/** PEM as someone gave it, and what to call it in an error. */
export interface GivenPem {
  text: string;
  what: string;
}

export function cleanBundle({ text, what }: GivenPem): Buffer {
  return Buffer.from(parseCertificates(text, what).join(''));
}

/** A server refuses a bad certificate by hanging up, which says nothing of the cause. So the pair is checked first. */
export function cleanClientPair(cert: GivenPem, key: GivenPem, nowMs: number): { cert: Buffer; key: Buffer } {
  const chain = parseCertificates(cert.text, cert.what);
  const privateKey = parseKey(key.text, key.what);
  const leaf = chain.find((certificate) => certificate.checkPrivateKey(privateKey));
  if (!leaf) {
    throw invalid(`${key.what} is not the key of ${cert.what}`, 'give the pair that was issued together');
  }
  const problem =
    validityProblem(validityOf(leaf), nowMs) ??
    (allows(leaf, 'client') ? undefined : 'may not be used by a client');
  if (problem) {
    throw refused(`${cert.what} ${problem}`, 'give a valid client certificate');
  }
  // TLS wants the holder's own certificate first.
  const ordered = [leaf, ...chain.filter((other) => other !== leaf)];
  return { cert: Buffer.from(ordered.join('')), key: keyPem(privateKey) };
}
