import { createReadStream, createWriteStream } from 'node:fs';
import { open, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { EtcdTuning } from '../etcd/launch.js';
import { hasCode, hinting, invalid, ManagerError, messageOf } from '../runtime/errors.js';
import { BOLT_HEADER_BYTES, parseBoltHeader } from '../snapshot/bolt-file.js';
import { makeSnapshotOfDatabase } from '../snapshot/database-file.js';
import { gunzip } from '../snapshot/gzip.js';
import { inspectSnapshot } from '../snapshot/inspect-snapshot.js';
import { checkSnapshotSize } from '../snapshot/snapshot-limit.js';
import type { Archive } from './archive.js';
import { listBackupFolders, objectOf } from './catalog.js';
import { ownerOf, writerOf } from './encryption/trust.js';
import { storeBackup, type StoreBackupOptions, type StoredBackup } from './store-backup.js';
import { inTemporaryDirectory, requireFreeSpace } from '../snapshot/work-space.js';

const GZIP_MAGIC = Buffer.from([0x1f, 0x8b]);
const ZIP_MAGIC = Buffer.from('PK');
const SMALLEST_PAGE_BYTES = 512;
/** A `db` file is grown 16 MiB ahead of need, and its first header may be one large commit behind. */
const MOST_SLACK_BYTES = 256 * 2 ** 20;
const CHECK_EVERY_BYTES = 16 * 2 ** 20;
const BARE_WARNING =
  "this is a member's db file, not a snapshot. It lacks the last writes, which were still only in that member's log, " +
  'and any that had not reached that member. Its structure is sound, but it has no checksum to show a changed value';

export interface UploadOptions extends Omit<StoreBackupOptions, 'spec'> {
  file: string;
  spec?: StoreBackupOptions['spec'];
  /** Gives the quota, where it is known. */
  tuning?: EtcdTuning | undefined;
  /** Where a file is unpacked or made a snapshot. Default: the system's temporary directory. */
  workDir?: string | undefined;
}

export type Uploaded = StoredBackup & { warnings: string[] };

/** Stores a file from `etcdctl snapshot save` or a member's `db` file, plain, gzipped or zipped, as a new backup. */
export async function uploadBackup(options: UploadOptions): Promise<Uploaded> {
  const { file, tuning } = options;
  const head = await readHead(file);
  const header = parseBoltHeader(head);
  if (!header || isBare((await stat(file)).size)) return uploadStream(head, read(file), options);
  checkSnapshotSize(file, header.sizeBytes, tuning);
  return { ...(await storeFile(file, options).catch(explainDamage)), warnings: [] };
}

/** As `uploadBackup`, for content that can be read only once. `head` is its start, and `file` only names it. */
export function uploadStream(
  head: Buffer,
  body: AsyncIterable<Buffer>,
  options: UploadOptions,
): Promise<Uploaded> {
  const { file: what, signal, workDir = tmpdir() } = options;
  const begins = (magic: Buffer): boolean => head.subarray(0, magic.length).equals(magic);
  return inTemporaryDirectory(workDir, async (directory) => {
    const [copy, zip] = [path.join(directory, 'snapshot.db'), path.join(directory, 'snapshot.zip')];
    let content = begins(GZIP_MAGIC) ? gunzip(body, what) : body;
    if (begins(ZIP_MAGIC)) {
      // A zip file's index is at its end.
      await write(zip, body, options);
      content = (await import('../snapshot/unzip.js')).databaseInZip(zip, what);
    }
    const wasBare = isBare(await write(copy, asDatabase(content, directory, options), options));
    if (wasBare) await makeSnapshotOfDatabase(copy, what, signal);
    return { ...(await storeFile(copy, options)), warnings: wasBare ? [BARE_WARNING] : [] };
  }).catch(explainDamage);
}

/** For a host outside the cluster, whose keys and record may both be wrong. Gives warnings. */
export async function checkUploadKey(store: Archive): Promise<string[]> {
  const [writer, current] = [writerOf(store), ownerOf(store).keys?.current];
  if (writer && current && writer.key.id !== current)
    return [
      `it is encrypted with key ${writer.key.id} and not with the cluster's ${current}, so only daemons that have that key restore it`,
    ];
  const newest = writer
    ? undefined
    : (await listBackupFolders(store)).findLast((folder) => objectOf(folder, 'meta'));
  if (!newest || !objectOf(newest, 'encrypted')) return [];
  throw new ManagerError(
    'denied',
    `nothing was written: the backups in ${store.url} are encrypted, and this host has no backup key`,
    {
      hint: 'give the key with --backup-key',
    },
  );
}

/** A database is whole pages, and a snapshot has 32 bytes more. */
function isBare(sizeBytes: number): boolean {
  return sizeBytes % SMALLEST_PAGE_BYTES === 0;
}

/** Refuses from its first bytes what is no database or too large a one, and ends one that goes on and on. */
async function* asDatabase(
  content: AsyncIterable<Buffer>,
  directory: string,
  { file: what, tuning }: UploadOptions,
): AsyncGenerator<Buffer> {
  let head = Buffer.alloc(0);
  let [doneBytes, declaredBytes] = [0, 0];
  for await (let chunk of content) {
    if (declaredBytes === 0) {
      chunk = head = Buffer.concat([head, chunk]);
      if (head.length < BOLT_HEADER_BYTES) continue;
      declaredBytes = parseBoltHeader(head)?.sizeBytes ?? 0;
      if (declaredBytes === 0) break;
      checkSnapshotSize(what, declaredBytes, tuning);
      await requireFreeSpace(directory, declaredBytes, what);
    }
    if ((doneBytes += chunk.length) > declaredBytes + MOST_SLACK_BYTES)
      throw new ManagerError('damaged', `${what} is damaged: it goes on past its ${declaredBytes} bytes`);
    yield chunk;
  }
  if (declaredBytes === 0) throw new ManagerError('damaged', `${what} is not an etcd snapshot`);
}

/** Gives the size. It stops short of filling the volume, which etcd may share. */
async function write(file: string, content: AsyncIterable<Buffer>, options: UploadOptions): Promise<number> {
  const { file: what, tuning, signal } = options;
  let [sizeBytes, checkedBytes] = [0, 0];
  async function* bounded(): AsyncGenerator<Buffer> {
    for await (const chunk of content) {
      if ((sizeBytes += chunk.length) > checkedBytes + CHECK_EVERY_BYTES) {
        checkedBytes = sizeBytes;
        checkSnapshotSize(what, sizeBytes - MOST_SLACK_BYTES, tuning);
        await requireFreeSpace(path.dirname(file), 2 * CHECK_EVERY_BYTES, `the rest of ${what}`);
      }
      yield chunk;
    }
  }
  await pipeline(bounded(), createWriteStream(file, { mode: 0o600, highWaterMark: 4 << 20 }), { signal });
  return sizeBytes;
}

const explainDamage = hinting(
  'damaged',
  'nothing was stored. Upload a file from `etcdctl snapshot save`, or the member/snap/db of a member that is stopped',
);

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
  const head = await firstBytesOf(file);
  if (!head.toString('latin1').startsWith('age-encryption.org/')) return head;
  throw invalid(
    `${file} is encrypted`,
    'upload the file that `etcd-manager-ctl backup download` or `age -d -i KEY` makes of it',
  );
}

async function firstBytesOf(file: string): Promise<Buffer> {
  try {
    if (!(await stat(file)).isFile()) throw new Error('it is not a regular file');
    await using handle = await open(file, 'r');
    return (await handle.read(Buffer.alloc(BOLT_HEADER_BYTES), 0, BOLT_HEADER_BYTES, 0)).buffer;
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
