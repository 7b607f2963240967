import { createReadStream } from 'node:fs';
import { open, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import type { EtcdTuning } from '../etcd/launch.js';
import { hasCode, ManagerError, messageOf } from '../runtime/errors.js';
import { BOLT_HEADER_BYTES, parseBoltHeader } from './bolt-file.js';
import { gunzip } from './gzip.js';
import { inspectSnapshot } from './inspect-snapshot.js';
import { writeSnapshotFile } from './snapshot-file.js';
import { checkSnapshotSize } from './snapshot-limit.js';
import { storeBackup } from './store-backup.js';
import type { StoreBackupOptions, StoredBackup } from './store-backup.js';
import { inTemporaryDirectory } from './work-space.js';

const GZIP_MAGIC = Buffer.from([0x1f, 0x8b]);

export interface UploadOptions extends Omit<StoreBackupOptions, 'spec'> {
  file: string;
  spec?: StoreBackupOptions['spec'];
  /** Gives the quota, where it is known. */
  tuning?: EtcdTuning | undefined;
  /** Where a gzipped file is unpacked. Default: the system's temporary directory. */
  workDir?: string | undefined;
}

/** Stores a file from `etcdctl snapshot save`, gzipped or not, as a new backup. */
export async function uploadBackup(options: UploadOptions): Promise<StoredBackup> {
  const { file, tuning } = options;
  const head = await readHead(file);
  const header = parseBoltHeader(head);
  if (!header) return uploadStream(head, read(file), options);
  checkSnapshotSize(file, header.sizeBytes, tuning);
  return storeFile(file, options).catch(explainDamage);
}

/** As `uploadBackup`, for content that can be read only once. `head` is its start, and `file` only names it. */
export function uploadStream(
  head: Buffer,
  body: AsyncIterable<Buffer>,
  options: UploadOptions,
): Promise<StoredBackup> {
  const { file: what, tuning, signal, workDir = tmpdir() } = options;
  const admit = (sizeBytes: number): void => checkSnapshotSize(what, sizeBytes, tuning);
  return inTemporaryDirectory(workDir, async (directory) => {
    const copy = path.join(directory, 'snapshot.db');
    const isPacked = head.subarray(0, GZIP_MAGIC.length).equals(GZIP_MAGIC);
    await writeSnapshotFile(isPacked ? gunzip(body, what) : body, copy, { what, admit, signal });
    return storeFile(copy, options);
  }).catch(explainDamage);
}

function explainDamage(cause: unknown): never {
  if (!hasCode(cause, 'damaged')) throw cause;
  throw new ManagerError('damaged', messageOf(cause), {
    hint: "nothing was stored. Upload a file from `etcdctl snapshot save`; a copy of a member's db file has no checksum",
    cause,
  });
}

async function storeFile(snapshotFile: string, options: UploadOptions): Promise<StoredBackup> {
  const { revision, clusterVersion, auth } = await inspectSnapshot(snapshotFile);
  const etcdVersion = clusterVersion ?? options.spec?.etcdVersion ?? '';
  return storeBackup(
    { what: options.file, body: read(snapshotFile), auth: () => auth },
    { reason: { kind: 'uploaded' }, etcdVersion, revision },
    { ...options, spec: options.spec },
  );
}

async function* read(file: string): AsyncGenerator<Buffer> {
  yield* createReadStream(file, { highWaterMark: 1 << 20 }) as AsyncIterable<Buffer>;
}

/** Padded with zeros if the file is shorter. It refuses a file that cannot be uploaded. */
export async function readHead(file: string): Promise<Buffer> {
  try {
    if (!(await stat(file)).isFile()) throw new Error('it is not a regular file');
    const handle = await open(file, 'r');
    const head = Buffer.alloc(BOLT_HEADER_BYTES);
    await handle.read(head, 0, head.length, 0).finally(() => handle.close());
    return head;
  } catch (cause) {
    throw new ManagerError(
      hasCode(cause, 'ENOENT') ? 'not-found' : 'usage',
      `cannot read ${file}: ${messageOf(cause)}`,
      {
        hint: 'give the path of a file from `etcdctl snapshot save`',
        cause,
      },
    );
  }
}
