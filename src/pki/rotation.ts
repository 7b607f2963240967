import type { X509Certificate } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { writeDurably } from '../runtime/durable-file.js';
import { ManagerError, messageOf } from '../runtime/errors.js';
import { authorityFiles, type AuthorityName, loadAuthority } from './authority.js';
import { type Lifetime, selfSign } from './issue.js';
import { keyPem, newRsaKey } from './pem.js';
import {
  decodeSuccessor,
  encodeSuccessor,
  readSuccessor,
  rotationOf,
  successorFile,
  successorName,
  type NextAuthority,
} from './successor.js';

/** One CA's files through a rotation. Every step may be repeated, and a crash at any point leaves a CA that signs. */
export class AuthorityRotation {
  constructor(
    private readonly pkiDir: string,
    private readonly name: AuthorityName,
    private readonly nowMs: number,
  ) {}

  async make(rotationId: string, { validityMs }: Pick<Lifetime, 'validityMs'>): Promise<void> {
    const made = await readSuccessor(this.pkiDir, this.name);
    if (made && rotationOf(made) === rotationId) return;
    const key = await newRsaKey();
    const lifetime = { nowMs: this.nowMs, validityMs };
    await this.#keep({ key, certificate: selfSign(successorName(this.name, rotationId), key, lifetime) });
  }

  /** Brings the files as far as the step. `fetch` gives the successor as another daemon holds it. */
  async advance(
    step: 'trust' | 'reissue' | 'drop',
    fingerprint: string,
    fetch: () => Promise<string>,
  ): Promise<void> {
    const { certFile, keyFile } = authorityFiles(this.pkiDir, this.name);
    const current = await loadAuthority(this.pkiDir, this.name, this.nowMs);
    const isSigning = current.signer.fingerprint256 === fingerprint;
    const next = isSigning
      ? { certificate: current.signer, key: current.key }
      : await this.#obtain(fingerprint, fetch);
    if (!current.certificates.some((entry) => entry.fingerprint256 === fingerprint))
      await write(certFile, bundleOf([...current.certificates, next.certificate]), 0o644);
    if (step === 'trust') return;
    if (!isSigning) await write(keyFile, keyPem(next.key), 0o600);
    await rm(successorFile(this.pkiDir, this.name), { force: true });
    if (step === 'drop') await write(certFile, bundleOf([next.certificate]), 0o644);
  }

  async abandon(): Promise<void> {
    const next = await readSuccessor(this.pkiDir, this.name);
    if (!next) return;
    const { certFile, certificates, signer } = await loadAuthority(this.pkiDir, this.name, this.nowMs);
    const kept = certificates.filter((entry) => entry === signer || !entry.raw.equals(next.certificate.raw));
    if (kept.length < certificates.length) await write(certFile, bundleOf(kept), 0o644);
    await rm(successorFile(this.pkiDir, this.name), { force: true });
  }

  /** The successor, for a daemon that lacks it. Once it signs, it is in the CA's own files. */
  async export(fingerprint: string): Promise<string> {
    const { signer: certificate, key } = await loadAuthority(this.pkiDir, this.name, this.nowMs);
    const held = [await readSuccessor(this.pkiDir, this.name), { certificate, key }].find(
      (each) => each?.certificate.fingerprint256 === fingerprint,
    );
    if (!held) throw new ManagerError('not-found', `${this.pkiDir} does not hold the new ${this.name}`);
    return encodeSuccessor(held);
  }

  async #obtain(fingerprint: string, fetch: () => Promise<string>): Promise<NextAuthority> {
    const held = await readSuccessor(this.pkiDir, this.name);
    if (held?.certificate.fingerprint256 === fingerprint) return held;
    const next = decodeSuccessor(await fetch(), `the new ${this.name}`);
    if (next.certificate.fingerprint256 !== fingerprint || !next.certificate.checkPrivateKey(next.key))
      throw new ManagerError('damaged', `the new ${this.name} that it was sent is not the rotation's`);
    await this.#keep(next);
    return next;
  }

  #keep(next: NextAuthority): Promise<void> {
    return write(successorFile(this.pkiDir, this.name), encodeSuccessor(next), 0o600);
  }
}

function bundleOf(certificates: X509Certificate[]): string {
  return certificates.map(String).join('');
}

async function write(file: string, content: string | Buffer, mode: number): Promise<void> {
  await writeDurably(file, content, mode).catch((cause: unknown) => {
    throw new ManagerError('failed', `cannot write ${file}: ${messageOf(cause)}`, {
      cause,
      hint: 'make --pki-dir writable for the daemon, or cancel and change the files by hand',
    });
  });
}
