// Prints how long it takes to turn a backup and its journal into a snapshot, as a restore to a moment does.
// Usage: node --import tsx e2e/bench/journal-replay.ts [REVISIONS]
import { randomBytes } from 'node:crypto';
import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { loadavg, tmpdir } from 'node:os';
import path from 'node:path';
import { snapshotOfMoment } from '../../src/backup/journal/replay.js';
import { resolveMoment } from '../../src/backup/journal/resolve.js';
import { putSealed, sealSegment } from '../../src/backup/journal/segment.js';
import { takeBackup } from '../../src/backup/take-backup.js';
import { FileStore } from '../../src/store/file-store.js';
import { startPlainEtcd, testBinaries } from '../../test/parts/plain-etcd.js';
import { DEFAULT_ETCD as version } from '../../test/parts/programs.js';

const REVISIONS = Number(process.argv[2] ?? 100_000);
const PER_SEGMENT = 2000;
const lineage = { clusterUid: 'bench', epoch: 1, token: 'bench' };

/** Puts of 1 kB over 10,000 keys. One in ten has a lease, and one revision in twenty deletes an earlier key. */
function change(n: number) {
  const isDelete = n % 20 === 19;
  const key = Buffer.from(`/registry/pods/default/pod-${(isDelete ? n - 7 : n) % 10_000}`);
  const lease = n % 10 === 0 ? BigInt(1 + Math.floor(n / 1000)) : 0n;
  const value = isDelete ? undefined : Buffer.from(randomBytes(512).toString('hex'));
  return {
    revision: BigInt(n + 2),
    receivedMs: Date.now(),
    events: [{ key, value, lease, ttlSeconds: 3600 }],
  };
}

const root = await mkdtemp(path.join(tmpdir(), 'journal-replay-'));
try {
  await mkdir(path.join(root, 'store'));
  const store = new FileStore(path.join(root, 'store'));
  const { client, stop } = await startPlainEtcd();
  const spec = { memberCount: 1, etcdVersion: version };
  await takeBackup({
    client,
    store,
    lineage,
    spec,
    etcdVersion: version,
    reason: { kind: 'periodic' },
  }).finally(stop);
  for (let done = 0; done < REVISIONS; done += PER_SEGMENT) {
    const changes = Array.from({ length: Math.min(PER_SEGMENT, REVISIONS - done) }, (_, n) =>
      change(done + n),
    );
    await putSealed(store, await sealSegment(lineage, changes));
  }

  const startMs = performance.now();
  const { revision, sizeBytes } = await snapshotOfMoment({
    store,
    plan: await resolveMoment(store, { kind: 'latest' }),
    file: path.join(root, 'moment.db'),
    workDir: path.join(root, 'work'),
    binaries: testBinaries,
    tuning: { variables: {} },
    version,
  });
  const seconds = ((performance.now() - startMs) / 1000).toFixed(1);
  const setting = `etcd ${version}, ${Math.round(sizeBytes / 1e6)} MB snapshot, load ${loadavg()[0].toFixed(1)}`;
  console.log(`replayed ${revision - 1n} revisions in ${seconds} s (${setting})`);
} finally {
  await rm(root, { recursive: true, force: true });
}
