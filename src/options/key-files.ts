import { writeFile } from 'node:fs/promises';
import path from 'node:path';
import { syncDirectory } from '../runtime/durable-file.js';
import { hasCode, ManagerError, messageOf, refused } from '../runtime/errors.js';
import {
  newBackupKey,
  parseKeyFile,
  parseRecipient,
  type BackupKey,
  type Keyring,
} from '../archive/encryption/keys.js';
import { readSettingsFile } from './settings-file.js';

/** Reads what `--backup-key` and `--backup-recipient` name. */
export async function readKeyring(
  files: string[],
  recipients: string[],
  option = '--backup-key',
): Promise<Keyring> {
  const keys: BackupKey[] = [];
  for (const file of files)
    keys.push(...(await parseKeyFile(await readSettingsFile(option, file), `${option}: ${file}`)));
  return {
    keys: [...new Map(keys.map((key) => [key.id, key])).values()],
    recipients: await Promise.all(recipients.map((text) => parseRecipient(text, '--backup-recipient'))),
  };
}

/** Writes a new key as `age-keygen` would, for its owner alone to read. */
export async function createKeyFile(file: string): Promise<BackupKey> {
  const key = await newBackupKey();
  const text = `# etcd-manager backup key ${key.id}\n# public key: ${key.recipient}\n${key.identity}\n`;
  await writeFile(file, text, { flag: 'wx', mode: 0o600, flush: true }).catch((cause: unknown) => {
    throw hasCode(cause, 'EEXIST')
      ? refused(`${file} exists already`, 'name a new file: backups may still need the key in that one')
      : new ManagerError('failed', `cannot write ${file}: ${messageOf(cause)}`, {
          hint: 'name a file in a directory that you may write to',
          cause,
        });
  });
  await syncDirectory(path.dirname(file));
  return key;
}
