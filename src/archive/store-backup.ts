import { createHash } from 'node:crypto';
import type { AuthState } from '../cluster/auth-state.js';
import type { ClusterSpec } from '../cluster/spec.js';
import { systemClock, type Clock } from '../runtime/clock.js';
import { hasCode } from '../runtime/errors.js';
import { systemRandom, type Random } from '../runtime/random.js';
import type { Archive } from './archive.js';
import { dataKeyOf, type Backup } from './catalog.js';
import { encodeMeta, encodeOwn, encodeSigned, type Sidecar } from './descriptions.js';
import { parallelGzip } from '../snapshot/gzip.js';
import { encrypt } from './encryption/age.js';
import { ownerOf, signedBy, writerOf } from './encryption/trust.js';
import { backupKey, newBackupName } from './names.js';
import { SnapshotCheck, type Progress } from '../snapshot/snapshot-check.js';

const NAME_ATTEMPTS = 5;
const CLEAN_UP_MS = 5000;

export interface StoreBackupOptions {
  store: Archive;
  spec: ClusterSpec | undefined;
  /** Counts the snapshot's bytes, before compression. */
  onProgress?: ((progress: Progress) => void) | undefined;
  signal?: AbortSignal | undefined;
  clock?: Clock | undefined;
  random?: Random | undefined;
}

export type StoredBackup = Backup & { sizeBytes: number; sidecar: Sidecar };

/** Writes data, sidecar and meta, in that order: nothing lists a backup until its snapshot has been checked. */
export async function storeBackup(
  snapshot: {
    what: string;
    body: AsyncIterable<Buffer>;
    /** Asked once the body has been read. */
    auth?: () => Promise<AuthState | undefined> | AuthState;
  },
  known: Pick<
    Sidecar,
    | 'reason'
    | 'etcdVersion'
    | 'lineage'
    | 'revision'
    | 'keyCount'
    | 'hash'
    | 'lastChanges'
    | 'member'
    | 'dbInUseBytes'
  >,
  options: StoreBackupOptions,
): Promise<StoredBackup> {
  const { store, spec, onProgress, signal } = options;
  const writer = writerOf(store);
  const signed = writer && signedBy(writer);
  const { name, takenMs } = await reserveName(options);
  const [dataKey, sidecarKey] = [dataKeyOf({ name, signed }), backupKey(name, 'sidecar')];
  const check = new SnapshotCheck({ what: snapshot.what, onProgress });
  const hash = createHash('sha256');
  let sizeBytes = 0;
  async function* packed(): AsyncGenerator<Buffer> {
    const gzipped = parallelGzip(check.pass(snapshot.body));
    for await (const chunk of writer ? encrypt(gzipped, writer.recipients) : gzipped) {
      hash.update(chunk);
      sizeBytes += chunk.length;
      yield chunk;
    }
  }
  let sidecar: Sidecar;
  try {
    await store.upload(dataKey, packed(), { signal });
    const sums = { sha256: hash.digest('hex'), snapshotBytes: check.sizeBytes, snapshotSha256: check.sha256 };
    const auth = await snapshot.auth?.();
    const vouched = signed && { readers: signed.readers, clusterName: ownerOf(store).clusterName, spec };
    sidecar = { takenMs, ...known, ...(auth && { auth }), sizeBytes, ...sums, ...vouched };
    await store.put(sidecarKey, encodeSigned(sidecar, sidecarKey, writer?.key), { signal });
  } catch (error) {
    // Whatever this cannot remove, retention sweeps later.
    await store.delete([dataKey, sidecarKey], { signal: AbortSignal.timeout(CLEAN_UP_MS) }).catch(() => {});
    throw error;
  }
  // No clean-up after this: a put that fails may still have listed the backup.
  const meta = { etcdVersion: known.etcdVersion, takenMs, spec };
  await store.put(backupKey(name, 'meta'), encodeMeta(meta), { signal });
  return { name, ...meta, sizeBytes, sidecar, drill: undefined, ...(signed && { signed }) };
}

/** Creating the sidecar first keeps two hosts out of one folder, and meets a refusal before any data is sent. */
async function reserveName(options: StoreBackupOptions): Promise<{ name: string; takenMs: number }> {
  const { store, signal, clock = systemClock, random = systemRandom } = options;
  for (let attempt = 1; ; attempt++) {
    const takenMs = Math.floor(clock.wallMs());
    const name = newBackupName(takenMs, random);
    try {
      const call = { signal, condition: { ifAbsent: true } } as const;
      await store.put(backupKey(name, 'sidecar'), encodeOwn({ unfinished: true }), call);
      return { name, takenMs };
    } catch (error) {
      if (!hasCode(error, 'conflict') || attempt === NAME_ATTEMPTS) throw error;
    }
  }
}
