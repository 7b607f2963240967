import type { X509Certificate } from 'node:crypto';
import { readdir } from 'node:fs/promises';
import path from 'node:path';
import { hasCode, messageOf } from '../runtime/errors.js';
import { signerFault } from './authority.js';
import { readCertificates, readKey } from './pem.js';
import { usagesOf } from './usages.js';
import { CA_WARNING_MS, validityOf, validityProblem } from './validity.js';

/** One certificate; a bundle gives several. An unreadable file or directory gives one with no dates. */
export interface CertificateInfo {
  path: string;
  subject: string;
  issuer: string;
  sans: string[];
  /** `ca`, `server` and `client`. */
  usages: string[];
  notBeforeMs?: number;
  notAfterMs?: number;
  problem: string | undefined;
}

/** Reaches `<token>/peers/me.crt` from a volume's `pki`, or from its base. */
const DEEPEST = 3;

type Found = { file: string; certificates: X509Certificate[] } | { file: string; error: unknown };

/** Describes the `.crt` files in and below the directories. A file stands for itself. */
export async function listCertificates(dirs: string[], nowMs = Date.now()): Promise<CertificateInfo[]> {
  const found = new Map<string, Found>();
  for (const dir of dirs) for await (const entry of find(dir, 0)) found.set(entry.file, entry);
  const authorities = [...found.values()]
    .flatMap((entry) => ('certificates' in entry ? entry.certificates : []))
    .filter(({ ca }) => ca);

  const rows: CertificateInfo[] = [];
  for (const entry of found.values()) {
    if ('error' in entry) {
      const blank = { subject: '', issuer: '', sans: [], usages: [] };
      rows.push({ path: entry.file, ...blank, problem: messageOf(entry.error) });
      continue;
    }
    const keyFault = await keyProblem(entry.file, entry.certificates);
    for (const certificate of entry.certificates) {
      const validity = validityOf(certificate);
      const dateFault = validityProblem(validity, nowMs, certificate.ca ? CA_WARNING_MS : 0);
      rows.push({
        path: entry.file,
        subject: oneLine(certificate.subject),
        issuer: oneLine(certificate.issuer),
        sans:
          certificate.subjectAltName?.split(', ').map((name) => name.replace(/^(DNS|IP Address):/, '')) ?? [],
        usages: certificate.ca ? ['ca'] : usagesOf(certificate),
        ...validity,
        problem: keyFault ?? dateFault ?? issuerProblem(certificate, authorities),
      });
    }
  }
  return rows;
}

async function* find(dir: string, depth: number): AsyncGenerator<Found> {
  let entries;
  try {
    entries = await readdir(dir, { withFileTypes: true });
  } catch (error) {
    yield hasCode(error, 'ENOTDIR') ? await read(dir) : { file: dir, error };
    return;
  }
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const file = path.join(dir, entry.name);
    if (entry.isDirectory()) {
      // Kubernetes keeps a second copy of a mounted secret in a dot folder.
      if (depth < DEEPEST && !entry.name.startsWith('.')) yield* find(file, depth + 1);
    } else if (entry.name.endsWith('.crt')) {
      yield await read(file);
    }
  }
}

function read(file: string): Promise<Found> {
  return readCertificates(file).then(
    (certificates) => ({ file, certificates }),
    (error: unknown) => ({ file, error }),
  );
}

/** A key that is not there, or not ours to read, says nothing against the certificate. */
async function keyProblem(file: string, certificates: X509Certificate[]): Promise<string | undefined> {
  const keyFile = `${file.replace(/\.crt$/, '')}.key`;
  try {
    const key = await readKey(keyFile);
    const match = certificates.find((certificate) => certificate.checkPrivateKey(key));
    if (!match) return `does not match ${keyFile}`;
    return match.ca ? signerFault(match)?.problem : undefined;
  } catch (error) {
    return hasCode(error, 'not-found', 'denied') ? undefined : messageOf(error);
  }
}

function issuerProblem(certificate: X509Certificate, authorities: X509Certificate[]): string | undefined {
  if (certificate.ca || authorities.length === 0) return undefined;
  const signed = authorities.some((ca) => certificate.checkIssued(ca) && certificate.verify(ca.publicKey));
  return signed ? undefined : 'is not signed by any CA listed here';
}

function oneLine(name: string | undefined): string {
  return name?.replaceAll('\n', ', ') ?? '';
}
