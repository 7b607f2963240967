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

const GZIP_MAGIC = 0x1f8b;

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
  const { file, tuning, signal, workDir = tmpdir() } = options;
  const admit = (sizeBytes: number): void => checkSnapshotSize(file, sizeBytes, tuning);
  try {
    const head = await readHead(file);
    if (head.readUInt16BE(0) === GZIP_MAGIC) {
      return await inTemporaryDirectory(workDir, async (directory) => {
        const unpacked = path.join(directory, 'snapshot.db');
        await writeSnapshotFile(gunzip(read(file), file), unpacked, { what: file, admit, signal });
        return storeFile(unpacked, options);
      });
    }
    const header = parseBoltHeader(head);
    if (!header) throw new ManagerError('damaged', `${file} is not an etcd snapshot`);
    admit(header.sizeBytes);
    return await storeFile(file, options);
  } catch (cause) {
    if (!hasCode(cause, 'damaged')) throw cause;
    throw new ManagerError('damaged', messageOf(cause), {
      hint: "nothing was stored. Upload a file from `etcdctl snapshot save`; a copy of a member's db file has no checksum",
      cause,
    });
  }
}

async function storeFile(snapshotFile: string, options: UploadOptions): Promise<StoredBackup> {
  const { revision, clusterVersion } = await inspectSnapshot(snapshotFile);
  const etcdVersion = clusterVersion ?? options.spec?.etcdVersion ?? '';
  return storeBackup(
    { what: options.file, body: read(snapshotFile) },
    { reason: { kind: 'uploaded' }, etcdVersion, revision },
    { ...options, spec: options.spec },
  );
}

async function* read(file: string): AsyncGenerator<Buffer> {
  yield* createReadStream(file, { highWaterMark: 1 << 20 }) as AsyncIterable<Buffer>;
}

/** Padded with zeros if the file is shorter. */
async function readHead(file: string): Promise<Buffer> {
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
