import { createHash } from 'node:crypto';
import { PLAIN } from '../cluster/moment-plan.js';
import type { EtcdTuning } from '../etcd/launch.js';
import { hasCode, ManagerError, messageOf, refused } from '../runtime/errors.js';
import type { Archive } from './archive.js';
import { dataKeyOf, describeBackup, type Backup } from './catalog.js';
import { gunzip } from '../snapshot/gzip.js';
import { inspectSnapshot, type SnapshotFacts } from '../snapshot/inspect-snapshot.js';
import { decrypt } from './encryption/age.js';
import { keyringOf, refusalOf } from './encryption/trust.js';
import type { Progress } from '../snapshot/snapshot-check.js';
import { writeSnapshotFile } from '../snapshot/snapshot-file.js';
import { checkSnapshotSize } from '../snapshot/snapshot-limit.js';
import { untilStalled } from '../runtime/deadline.js';
import { condemn, DamagedBackup } from './verdicts.js';
import { ETCD_OVERHEAD_BYTES } from '../snapshot/work-space.js';

interface ReadOptions {
  store: Archive;
  name: string;
  /** What the stored data must hash to, where an admin has signed for exactly that. */
  sha256?: string | undefined;
  /** Whom it must be signed by, where a plan has chosen it. */
  signers?: string[] | undefined;
  stallMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface FetchOptions extends ReadOptions {
  file: string;
  /** Counts the snapshot's bytes, after unpacking. */
  onProgress?: ((progress: Progress) => void) | undefined;
  /** Gives the quota. */
  tuning: EtcdTuning;
}

/** The first step of a restore: a backup becomes a checked local snapshot. `damaged` means that the backup is. */
export async function fetchBackup(
  options: FetchOptions,
): Promise<{ backup: Backup; snapshot: SnapshotFacts }> {
  const { file, tuning, onProgress, signal } = options;
  const use: Use<{ backup: Backup; snapshot: SnapshotFacts }> = async (backup, body, what) => {
    await writeSnapshotFile(body, file, {
      what,
      admit(sizeBytes) {
        if (backup.sidecar && backup.sidecar.snapshotBytes !== sizeBytes) {
          throw new ManagerError('damaged', `${what} is damaged: its size is not the recorded one`);
        }
        checkSnapshotSize(what, sizeBytes, tuning);
      },
      // The file, and the data directory that is made of it.
      neededBytes: (sizeBytes) => 2 * sizeBytes + ETCD_OVERHEAD_BYTES,
      onProgress,
      signal,
    });
    return { backup, snapshot: await inspectSnapshot(file) };
  };
  const { store, name } = options;
  const backup = await describeBackup(store, name, { signal });
  return readCopy(backup, options, use).catch(async (error: unknown) => {
    if (!(error instanceof DamagedBackup) || !store.mirror || backup.isMirrors) throw error;
    const mirrors = await describeBackup(store.mirror, name, { signal }).catch(() => undefined);
    if (!mirrors) throw error;
    return readCopy({ ...mirrors, isMirrors: true }, options, use);
  });
}

type Use<T> = (backup: Backup, snapshot: AsyncIterable<Buffer>, what: string) => Promise<T>;

/** Gives `use` the unpacked snapshot, once. If that copy is damaged it is marked so, and the next call takes the mirror's. */
export async function readBackup<T>(options: ReadOptions, use: Use<T>): Promise<T> {
  const { store, name, signal } = options;
  const backup = await describeBackup(store, name, { signal });
  return readCopy(backup, options, use).catch((cause: unknown) => {
    if (!(cause instanceof DamagedBackup) || !store.mirror || backup.isMirrors) throw cause;
    const hint = `the mirror may have a sound copy: run the command again, or with --backup-store ${store.mirror.url}`;
    throw new DamagedBackup('damaged', cause.message, { hint, cause });
  });
}

/** What `use` has read is sound only if the stream ends well: the signed checksum is compared at its end. */
async function readCopy<T>(backup: Backup, options: ReadOptions, use: Use<T>): Promise<T> {
  const { name, signers, stallMs, signal } = options;
  const store = (backup.isMirrors && options.store.mirror) || options.store;
  const what = `backup ${name}${backup.isMirrors ? ' in the mirror' : ''}`;
  const damaged = (why: string): ManagerError => new ManagerError('damaged', `${what} is damaged: ${why}`);
  const refusal = refusalOf(store, backup);
  if (refusal) throw refusal;
  if (signers && !signers.includes(backup.signed?.keyId ?? PLAIN)) {
    throw refused(
      `${what} is not signed as this restore expects`,
      'find out who wrote it. If you trust it, run `etcd-manager-ctl restore` with its name',
    );
  }
  const download = (signal: AbortSignal): AsyncGenerator<Buffer> =>
    checkedData(store, backup, { what, signedSha256: options.sha256, signal });
  try {
    if (!backup.sizeBytes) throw damaged('its data is missing');
    const stored = untilStalled(download, { what: `the download of ${what}`, stallMs, signal });
    const identities = keyringOf(store).keys.map(({ identity }) => identity);
    // Its signed description says that this host is a reader, so a header that says otherwise has been changed.
    const locked = (): ManagerError => damaged('its age header is not the one that was signed');
    const packed = backup.signed ? decrypt(stored, { identities, damaged, locked }) : stored;
    return await use(backup, gunzip(packed, what), what);
  } catch (cause) {
    if (!hasCode(cause, 'damaged')) throw cause;
    throw await condemn({ store, name, signal }, messageOf(cause), cause, { isCopyOnly: true });
  }
}

/** A backup's stored bytes. It throws before its end if they are not what was recorded, so that no copy completes. */
export async function* checkedData(
  store: Archive,
  backup: Backup,
  { what, signedSha256, signal }: { what: string; signedSha256?: string | undefined; signal: AbortSignal },
): AsyncGenerator<Buffer> {
  const { sizeBytes, body } = await store.download(dataKeyOf(backup), { signal });
  const hash = createHash('sha256');
  let doneBytes = 0;
  for await (const chunk of body) {
    hash.update(chunk);
    doneBytes += chunk.length;
    yield chunk;
  }
  // A cut connection must not read as a damaged backup.
  if (doneBytes < sizeBytes) throw new ManagerError('unavailable', `the download of ${what} was cut short`);
  const sha256 = hash.digest('hex');
  if (sha256 !== (signedSha256 ?? sha256)) {
    throw refused(
      `${what} is not the data that the restore was signed for`,
      'find out who changed it in the store',
    );
  }
  if (backup.sidecar && backup.sidecar.sha256 !== sha256)
    throw new ManagerError('damaged', `${what} is damaged: its checksum does not match`);
}
