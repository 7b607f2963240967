// Gardener's published shape: a snapshot of 344 MB, and 132,000 later revisions that hold 232 MB.
// BENCH_SCALE=0.1 takes a tenth of each.
import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { openBackup } from '../../src/archive/open-backup.js';
import { takeBackup } from '../../src/archive/take-backup.js';
import { readJournal } from '../../src/journal/read.js';
import { REPLAY_VARIABLES, replayOnto, snapshotOfMoment } from '../../src/journal/replay.js';
import { resolveMoment } from '../../src/journal/resolve.js';
import { putSealed } from '../../src/journal/segment.js';
import type { OpenSnapshot } from '../../src/snapshot/open-snapshot.js';
import { FileStore } from '../../src/store/file/store.js';
import { sealChanges } from '../../test/journal/planted.js';
import { startPlainEtcd, testBinaries } from '../../test/parts/plain-etcd.js';
import { DEFAULT_ETCD as version } from '../../test/parts/programs.js';
import { fill, textOf } from './shared/fill.js';
import { runCount, sample, secondsOf } from './shared/statistics.js';
import { printResults } from './shared/table.js';

const SCALE = Number(process.env.BENCH_SCALE ?? 1);
if (!(SCALE > 0)) throw new Error('BENCH_SCALE must be a number above 0');
const SNAPSHOT_BYTES = 344e6 * SCALE;
const REVISIONS = Math.round(132_000 * SCALE);
/** With its key, and with the deletes that have no value, this makes 232 MB. */
const VALUE_BYTES = 1815;
const PER_SEGMENT = 2000;
const lineage = { clusterUid: 'bench', epoch: 1, token: 'bench' };

/** Puts over 10,000 keys. One in ten has a lease, and one revision in twenty deletes an earlier key. */
function change(base: bigint, n: number) {
  const isDelete = n % 20 === 19;
  const key = Buffer.from(`/registry/events/default/event-${(isDelete ? n - 7 : n) % 10_000}`);
  const lease = n % 10 === 0 ? BigInt(1 + Math.floor(n / 1000)) : 0n;
  const events = [{ key, value: isDelete ? undefined : textOf(VALUE_BYTES), lease, ttlSeconds: 3600 }];
  return { revision: base + BigInt(n + 1), receivedMs: Date.now(), events };
}

async function plant(store: FileStore) {
  const { client, stop } = await startPlainEtcd();
  const source = {
    client,
    store,
    lineage,
    spec: { memberCount: 1, etcdVersion: version },
    etcdVersion: version,
  };
  const { name, sidecar } = await fill(client, SNAPSHOT_BYTES)
    .then(() => takeBackup({ ...source, reason: { kind: 'periodic' } }))
    .finally(stop);
  for (let done = 0; done < REVISIONS; done += PER_SEGMENT) {
    const length = Math.min(PER_SEGMENT, REVISIONS - done);
    const changes = Array.from({ length }, (_, n) => change(sidecar.revision, done + n));
    await putSealed(store, await sealChanges(lineage, changes));
  }
  return { name, revision: sidecar.revision + BigInt(REVISIONS) };
}

const root = await mkdtemp(path.join(tmpdir(), 'replay-'));
try {
  await mkdir(path.join(root, 'store'));
  const store = new FileStore(path.join(root, 'store'));
  const { name, revision } = await plant(store);
  const options = {
    store,
    version,
    workDir: path.join(root, 'work'),
    binaries: testBinaries,
    tuning: { variables: {} },
  };
  const mustReach = (reached: bigint) => {
    if (reached !== revision) throw new Error(`the replay ended at revision ${reached}, not ${revision}`);
  };

  /** Only the sending is timed, and both ways get the same etcd, with no fsync. */
  async function secondsToSend(send: (opened: OpenSnapshot) => Promise<void>): Promise<number> {
    const opened = await openBackup({ ...options, name, variables: REPLAY_VARIABLES });
    try {
      const seconds = await secondsOf(() => send(opened));
      mustReach(await opened.client.linearizableRevision());
      return seconds;
    } finally {
      await opened.close();
    }
  }

  /** One call at a time, since calls in flight together lose their order. */
  async function throughClientApi({ client, leases, revision: base }: OpenSnapshot) {
    for await (const changes of readJournal(store, lineage, { first: base + 1n, last: revision })) {
      await leases.grantFor(changes);
      for (const { key, value, lease } of changes.flatMap(({ events }) => events))
        await (value
          ? client.raw.kv.put({ key, value, lease: String(lease) })
          : client.raw.kv.deleteRange({ key }));
    }
  }

  async function toSnapshot() {
    const plan = await resolveMoment(store, { kind: 'latest' });
    mustReach((await snapshotOfMoment({ ...options, plan, file: path.join(root, 'moment.db') })).revision);
  }

  const byClient = await secondsToSend(throughClientApi);
  const replay = () => secondsToSend((opened) => replayOnto(opened, { lineage, revision }, options));
  const replays = await sample(replay, runCount(3));
  const whole = await sample(() => secondsOf(toSnapshot), runCount(3));
  const speeds = replays.map((seconds) => byClient / seconds);
  printResults(
    [
      { what: 'Replay', samples: replays, unit: 's' },
      { what: "The same revisions through etcd's client API", samples: [byClient], unit: 's' },
      { what: 'Speed against the client API', samples: speeds, unit: '×', target: 3, higherIsBetter: true },
      {
        what: 'From the store to a checked snapshot of the last revision',
        samples: whole,
        unit: 's',
        target: 22 * SCALE,
      },
    ],
    `etcd ${version}, a backup of ${Math.round(SNAPSHOT_BYTES / 1e6)} MB and ${REVISIONS} revisions, a file store`,
  );
} finally {
  await rm(root, { recursive: true, force: true });
}
