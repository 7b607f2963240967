import { type KeyObject, X509Certificate } from 'node:crypto';
import path from 'node:path';
import { ignoring } from '../runtime/errors.js';
import { type Authority, type AuthorityName, loadAuthority } from './authority.js';
import { keyPem, parseCertificates, parseKey, readPemText } from './pem.js';

/** The CA that a rotation brings in. Certificate and key share one file, so that no crash can part them. */
export interface NextAuthority {
  certificate: X509Certificate;
  key: KeyObject;
}

export function successorFile(pkiDir: string, name: AuthorityName): string {
  return path.join(pkiDir, `${name}.next.pem`);
}

/** A name of its own tells the two CAs of a bundle apart, and says which rotation made it. */
export function successorName(name: AuthorityName, rotationId: string): string {
  return `${name} ${rotationId}`;
}

export function rotationOf({ certificate }: NextAuthority): string {
  return certificate.subject.split(' ').at(-1) ?? '';
}

export function encodeSuccessor({ certificate, key }: NextAuthority): string {
  return `${certificate.toString()}${keyPem(key).toString()}`;
}

export function decodeSuccessor(pem: string, what: string): NextAuthority {
  return { certificate: parseCertificates(pem, what)[0], key: parseKey(pem, what) };
}

export async function readSuccessor(pkiDir: string, name: AuthorityName): Promise<NextAuthority | undefined> {
  const file = successorFile(pkiDir, name);
  const pem = await readPemText(file).catch(ignoring('not-found'));
  return pem === undefined ? undefined : decodeSuccessor(pem, file);
}

/** For clients' certificates: once a successor is trusted it signs them, so that they outlast the rotation. */
export async function loadLastingAuthority(
  pkiDir: string,
  name: AuthorityName,
  nowMs: number,
): Promise<Authority> {
  const authority = await loadAuthority(pkiDir, name, nowMs);
  const next = await readSuccessor(pkiDir, name);
  const signer = next && authority.certificates.find((entry) => entry.raw.equals(next.certificate.raw));
  return signer ? { ...authority, signer, key: next.key } : authority;
}
