import { randomUUID } from 'node:crypto';
import { link, mkdir, readdir, rm } from 'node:fs/promises';
import path from 'node:path';
import { syncDirectory, writeDurably } from '../runtime/durable-file.js';
import { ManagerError, messageOf, refused } from '../runtime/errors.js';
import {
  AUTHORITY_NAMES,
  authorityFiles,
  type AuthorityName,
  loadAuthority,
  MANAGER_CA,
  readAuthority,
} from './authority.js';
import { selfSign } from './issue.js';
import { keyPem, newRsaKey } from './pem.js';
import { serverNameOf } from './roles.js';
import { loadWorkingAuthority, tryAuthority } from './trial.js';

export const DEFAULT_CA_VALIDITY_MS = 3650 * 86_400_000;

/** A CA from elsewhere, to be copied under these names. */
export interface GivenAuthority {
  names: AuthorityName[];
  certFile: string;
  keyFile: string;
}

/**
 * Makes the CAs that the directory lacks, and returns the paths of the certificates made, copied and kept.
 * It checks all that is there before it writes, and never replaces a file.
 */
export async function initAuthorities(
  pkiDir: string,
  { validityMs = DEFAULT_CA_VALIDITY_MS, given }: { validityMs?: number; given?: GivenAuthority } = {},
): Promise<{ created: string[]; copied: string[]; kept: string[] }> {
  const certFile = (name: AuthorityName): string => authorityFiles(pkiDir, name).certFile;
  try {
    await mkdir(pkiDir, { recursive: true, mode: 0o700 });
    const missing = await missingAuthorities(pkiDir);
    const copied = given ? await copyAuthority(pkiDir, given, missing) : [];
    const created = missing.filter((name) => !copied.includes(name));
    const made = await Promise.all(created.map(async (name) => ({ name, key: await newRsaKey() })));
    for (const { name, key } of made) {
      const certificate = selfSign(name, key, { nowMs: Date.now(), validityMs });
      await writeNew(authorityFiles(pkiDir, name).keyFile, keyPem(key), 0o600);
      await writeNew(certFile(name), certificate.toString(), 0o644);
    }
    const kept = AUTHORITY_NAMES.filter((name) => !missing.includes(name));
    return { created: created.map(certFile), copied: copied.map(certFile), kept: kept.map(certFile) };
  } catch (cause) {
    if (cause instanceof ManagerError) throw cause;
    throw new ManagerError('failed', `cannot create the CAs in ${pkiDir}: ${messageOf(cause)}`, {
      cause,
      hint: 'give --pki-dir a directory that this user may write, and run one certs init at a time',
    });
  }
}

async function copyAuthority(
  pkiDir: string,
  given: GivenAuthority,
  missing: AuthorityName[],
): Promise<AuthorityName[]> {
  const authority = await readAuthority(given, Date.now());
  for (const name of given.names) {
    await tryAuthority(authority, name, Date.now());
    if (missing.includes(name)) continue;
    const present = await loadAuthority(pkiDir, name, Date.now());
    if (present.key.equals(authority.key)) continue;
    throw refused(
      `${present.certFile} is another CA than ${given.certFile}`,
      'no CA is ever replaced; give an empty directory as --pki-dir',
    );
  }
  const copied = given.names.filter((name) => missing.includes(name));
  for (const { certFile, keyFile } of copied.map((name) => authorityFiles(pkiDir, name))) {
    await writeNew(keyFile, keyPem(authority.key), 0o600);
    await writeNew(certFile, authority.bundle, 0o644);
  }
  return copied;
}

async function missingAuthorities(pkiDir: string): Promise<AuthorityName[]> {
  const files = await readdir(pkiDir);
  const missing: AuthorityName[] = [];
  for (const name of AUTHORITY_NAMES) {
    const pair = [`${name}.crt`, `${name}.key`];
    const present = pair.find((file) => files.includes(file));
    const absent = pair.find((file) => !files.includes(file));
    if (present && absent) {
      throw refused(
        `${path.join(pkiDir, present)} is there, but ${absent} is not`,
        `copy ${absent} from another host; if this CA was never used, delete ${present} and try again`,
      );
    }
    if (present) await loadWorkingAuthority(pkiDir, name, Date.now());
    else missing.push(name);
  }
  // The rest of the cluster would not trust a CA made in place of a lost one.
  const issued = files.find((file) => file.startsWith(serverNameOf('')));
  if (issued && missing.includes(MANAGER_CA)) {
    throw refused(
      `${pkiDir} lacks ${MANAGER_CA}, but ${issued} shows that it had one`,
      'copy the CAs from another host, or use an empty directory for a new cluster',
    );
  }
  return missing;
}

/** Unlike a rename, a link fails if the name is taken. */
async function writeNew(file: string, content: Buffer | string, mode: number): Promise<void> {
  const temporary = `${file}.${randomUUID()}`;
  await writeDurably(temporary, content, mode);
  await link(temporary, file).finally(() => rm(temporary));
  await syncDirectory(path.dirname(file));
}
