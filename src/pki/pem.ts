import { createPrivateKey, generateKeyPair, type KeyObject, X509Certificate } from 'node:crypto';
import { constants } from 'node:fs';
import { open } from 'node:fs/promises';
import { promisify } from 'node:util';
import { hasCode, ManagerError, messageOf, refused } from '../runtime/errors.js';

const LARGEST_FILE_BYTES = 1024 * 1024;

/** What a TLS client needs, as PEM. */
export interface Credentials {
  ca: Buffer;
  cert: Buffer;
  key: Buffer;
}

export async function readCertificates(file: string): Promise<[X509Certificate, ...X509Certificate[]]> {
  return parseCertificates(await readPemText(file), file);
}

export async function readKey(file: string): Promise<KeyObject> {
  return parseKey(await readPemText(file), file);
}

/** Every certificate in a file's text, and at least one. */
export function parseCertificates(text: string, file: string): [X509Certificate, ...X509Certificate[]] {
  const [first, ...rest] = blocksOf(text, file)
    .filter(({ label }) => label === 'CERTIFICATE')
    .map(({ pem }) => decode(file, () => new X509Certificate(pem)));
  if (!first) throw unreadable(file, 'it holds no PEM certificate');
  return [first, ...rest];
}

export function parseKey(text: string, file: string): KeyObject {
  const block = blocksOf(text, file).find(({ label }) => label.endsWith('PRIVATE KEY'));
  if (!block) throw unreadable(file, 'it holds no PEM private key');
  if (/ ENCRYPTED |,ENCRYPTED/.test(block.pem)) {
    throw refused(`${file} is protected by a passphrase`, 'decrypt it with openssl pkey');
  }
  return decode(file, () => createPrivateKey(block.pem));
}

/** Made in the thread pool. */
export async function newRsaKey(): Promise<KeyObject> {
  return (await promisify(generateKeyPair)('rsa', { modulusLength: 2048 })).privateKey;
}

/** RSA keys are PKCS#1, as kOps writes them. */
export function keyPem(key: KeyObject): Buffer {
  return Buffer.from(
    key.export({ type: key.asymmetricKeyType === 'rsa' ? 'pkcs1' : 'pkcs8', format: 'pem' }),
  );
}

/** Leaves out a byte order mark, indentation, blank lines and any text between the blocks. */
function blocksOf(given: string, file: string): { label: string; pem: string }[] {
  const blocks: { label: string; pem: string }[] = [];
  let current: { label: string; pem: string } | undefined;
  // Joining files that lack a final newline puts two markers on one line.
  const text = given.replace(/-----(BEGIN|END) [A-Z\d ]{1,40}-----/g, '\n$&\n');
  for (const line of text.split(/[\r\n]/).map((part) => part.trim())) {
    const label = /^-----BEGIN (.+)-----$/.exec(line)?.[1];
    if (label && current) break;
    if (label) current = { label, pem: '' };
    if (!current || !line) continue;
    current.pem += `${line}\n`;
    if (!line.startsWith('-----END ')) continue;
    blocks.push(current);
    current = undefined;
  }
  if (current) throw unreadable(file, `its ${current.label} block has no END line`);
  return blocks;
}

export async function readPemText(file: string): Promise<string> {
  try {
    await using handle = await open(file, constants.O_RDONLY | constants.O_NONBLOCK);
    const stats = await handle.stat();
    if (!stats.isFile()) throw new Error('it is not a regular file');
    if (stats.size > LARGEST_FILE_BYTES) throw new Error('it is larger than 1 MiB');
    return await handle.readFile('utf8');
  } catch (cause) {
    if (hasCode(cause, 'ENOENT')) throw new ManagerError('not-found', `${file} does not exist`, { cause });
    if (!hasCode(cause, 'EACCES')) throw unreadable(file, messageOf(cause), cause);
    throw new ManagerError('denied', `this user may not read ${file}`, { cause, hint: 'run as its owner' });
  }
}

function decode<T>(file: string, parse: () => T): T {
  try {
    return parse();
  } catch (cause) {
    throw unreadable(file, `a PEM block is damaged (${messageOf(cause)})`, cause);
  }
}

function unreadable(file: string, problem: string, cause?: unknown): ManagerError {
  return new ManagerError('damaged', `cannot read ${file}: ${problem}`, {
    cause,
    hint: 'replace it with a good copy in PEM form',
  });
}
