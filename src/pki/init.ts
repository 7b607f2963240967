import { randomUUID } from 'node:crypto';
import { link, mkdir, readdir, rm } from 'node:fs/promises';
import path from 'node:path';
import { syncDirectory, writeDurably } from '../runtime/durable-file.js';
import { ManagerError, messageOf } from '../runtime/errors.js';
import { AUTHORITY_NAMES, authorityFiles, type AuthorityName, MANAGER_CA } from './authority.js';
import { selfSign } from './issue.js';
import { keyPem, newRsaKey } from './pem.js';
import { serverNameOf } from './roles.js';
import { loadWorkingAuthority } from './trial.js';

export const DEFAULT_CA_VALIDITY_MS = 3650 * 86_400_000;

/**
 * Makes the CAs that the directory lacks, and returns the paths of the certificates made and kept.
 * It checks all that is there before it writes, and never replaces a file.
 */
export async function initAuthorities(
  pkiDir: string,
  { validityMs = DEFAULT_CA_VALIDITY_MS }: { validityMs?: number | undefined } = {},
): Promise<{ created: string[]; kept: string[] }> {
  const certFile = (name: AuthorityName): string => authorityFiles(pkiDir, name).certFile;
  try {
    await mkdir(pkiDir, { recursive: true, mode: 0o700 });
    const missing = await missingAuthorities(pkiDir);
    const made = await Promise.all(missing.map(async (name) => ({ name, key: await newRsaKey() })));
    for (const { name, key } of made) {
      const certificate = selfSign(name, key, { nowMs: Date.now(), validityMs });
      await writeNew(authorityFiles(pkiDir, name).keyFile, keyPem(key), 0o600);
      await writeNew(certFile(name), certificate.toString(), 0o644);
    }
    const kept = AUTHORITY_NAMES.filter((name) => !missing.includes(name));
    return { created: missing.map(certFile), kept: kept.map(certFile) };
  } catch (cause) {
    if (cause instanceof ManagerError) throw cause;
    throw new ManagerError('failed', `cannot create the CAs in ${pkiDir}: ${messageOf(cause)}`, {
      cause,
      hint: 'give --pki-dir a directory that this user may write, and run one certs init at a time',
    });
  }
}

async function missingAuthorities(pkiDir: string): Promise<AuthorityName[]> {
  const files = await readdir(pkiDir);
  const missing: AuthorityName[] = [];
  for (const name of AUTHORITY_NAMES) {
    const pair = [`${name}.crt`, `${name}.key`];
    const present = pair.find((file) => files.includes(file));
    const absent = pair.find((file) => !files.includes(file));
    if (present && absent) {
      throw new ManagerError('refused', `${path.join(pkiDir, present)} is there, but ${absent} is not`, {
        hint: `copy ${absent} from another host; if this CA was never used, delete ${present} and try again`,
      });
    }
    if (present) await loadWorkingAuthority(pkiDir, name, Date.now());
    else missing.push(name);
  }
  // The rest of the cluster would not trust a CA made in place of a lost one.
  const issued = files.find((file) => file.startsWith(serverNameOf('')));
  if (issued && missing.includes(MANAGER_CA)) {
    throw new ManagerError('refused', `${pkiDir} lacks ${MANAGER_CA}, but ${issued} shows that it had one`, {
      hint: 'copy the CAs from another host, or use an empty directory for a new cluster',
    });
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
