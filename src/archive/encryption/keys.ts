import { createHash, createPrivateKey, createPublicKey, hkdfSync, type KeyObject } from 'node:crypto';
import { invalid, ManagerError } from '../../runtime/errors.js';

/** An age identity, and the signing key that follows from it. */
export interface BackupKey {
  /** Names the key in the store, the record, status and messages. */
  id: string;
  /** Secret: `AGE-SECRET-KEY-1…`. */
  identity: string;
  /** `age1…`. It is never stored or logged, since whoever knows it can write what this key decrypts. */
  recipient: string;
  signingKey: KeyObject;
  /** The public half of `signingKey`, in base64url. */
  signer: string;
}

/** What a host was given: `--backup-key` in order, and `--backup-recipient`. */
export interface Keyring {
  keys: BackupKey[];
  recipients: string[];
  /** Why a key that a daemon was given cannot be read. That daemon writes nothing plain. */
  problem?: string | undefined;
}

export const NO_KEYS: Keyring = { keys: [], recipients: [] };

/** PKCS #8 for an Ed25519 key, up to its 32 bytes. */
const ED25519_PREFIX = Buffer.from('302e020100300506032b657004220420', 'hex');
const ID_DIGITS = 20;
/** A password manager's field of one line joins a file's comments to its key. */
const JOINED_COMMENTS = /^#.*PUBLICKEY:AGE1[A-Z\d]{58}(?=AGE-SECRET-KEY-1)/;

export function keyIdOf(signer: string): string {
  return createHash('sha256').update(signer).digest('hex').slice(0, ID_DIGITS);
}

export async function backupKeyOf(identity: string): Promise<BackupKey> {
  const recipient = await (await import('age-encryption')).identityToRecipient(identity);
  const seed = Buffer.from(hkdfSync('sha256', identity, '', 'etcd-manager backup signing key', 32));
  const der = Buffer.concat([ED25519_PREFIX, seed]);
  const signingKey = createPrivateKey({ key: der, format: 'der', type: 'pkcs8' });
  const signer = createPublicKey(signingKey).export({ format: 'jwk' }).x ?? '';
  return { id: keyIdOf(signer), identity, recipient, signingKey, signer };
}

export async function newBackupKey(): Promise<BackupKey> {
  return backupKeyOf(await (await import('age-encryption')).generateX25519Identity());
}

/** Reads an identity file as `backup keygen` and `age-keygen` write it. Errors never show a line's text. */
export async function parseKeyFile(text: string, what: string): Promise<BackupKey[]> {
  const refusal = (problem: string): ManagerError =>
    invalid(`${what} ${problem}`, 'give a file that `etcd-manager-ctl backup keygen` or `age-keygen` wrote');
  const keys: BackupKey[] = [];
  for (const [index, typed] of text.split('\n').entries()) {
    // A key that was copied from paper may be in groups, or in small letters.
    const line = typed.replace(/\s/g, '').toUpperCase().replace(JOINED_COMMENTS, '');
    if (line === '' || line.startsWith('#')) continue;
    if (line.startsWith('AGE1')) throw refusal('holds a recipient (age1…), and not the secret key');
    if (/^(AGE-ENCRYPTION|-----BEGINAGE)/.test(line))
      throw refusal('is itself encrypted; decrypt it with `age -d` first');
    if (!line.startsWith('AGE-SECRET-KEY-1'))
      throw refusal(`has no key of the form AGE-SECRET-KEY-1… on line ${index + 1}`);
    keys.push(
      await backupKeyOf(line).catch(() => {
        throw refusal(`has a key on line ${index + 1} that is mistyped or cut short`);
      }),
    );
  }
  if (keys.length === 0) throw refusal('holds no key');
  return keys;
}

/** Errors never show the text, which may be a secret key that was pasted by mistake. */
export async function parseRecipient(text: string, what: string): Promise<string> {
  const recipient = text.trim().toLowerCase();
  const refusal = (problem: string): ManagerError =>
    invalid(
      `${what} ${problem}`,
      'give the age1… line that `etcd-manager-ctl backup keygen` or `age-keygen -y FILE` prints',
    );
  if (recipient.startsWith('age-secret-key-')) throw refusal('is a secret key, and not its recipient');
  if (!/^age1[a-z\d]{58}$/.test(recipient)) throw refusal('is not an X25519 recipient of age');
  try {
    new (await import('age-encryption')).Encrypter().addRecipient(recipient);
  } catch {
    throw refusal('is mistyped: its checksum does not match');
  }
  return recipient;
}
