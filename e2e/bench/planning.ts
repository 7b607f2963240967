// Plans a restore and a recover, and lists the backups, in a bucket of 5,000 backups and 20,000 segments.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { describeBackup } from '../../src/archive/catalog.js';
import { DESCRIPTION_CACHE_KEY, refreshDescriptionCache } from '../../src/archive/description-cache.js';
import { entryKey } from '../../src/journal/entries.js';
import { reachOf, resolveMoment } from '../../src/journal/resolve.js';
import { createKeyFile, readKeyring } from '../../src/options/key-files.js';
import { silentLog } from '../../src/runtime/log.js';
import { openStore } from '../../src/store/open.js';
import { asMember, writerTo } from '../../test/archive/keyed.js';
import { lineage } from '../../test/archive/workbench.js';
import { timeOf } from '../../test/journal/planted.js';
import { MemoryStore } from '../../test/store/memory-store.js';
import { CTL, run } from '../harness/programs.js';
import { startDistantBucket } from './shared/distant-bucket.js';
import { runCount, sample, secondsOf } from './shared/statistics.js';
import { printResults, type Row } from './shared/table.js';

const [BACKUPS, SEGMENTS, REQUEST_MS] = [5000, 20_000, 50];
const LAST_REVISION = SEGMENTS + 1;

/** The product's own writers make every backup and the last segment. Of the other segments, a plan reads only the names. */
async function fill(store: MemoryStore, keys): Promise<void> {
  const writer = writerTo(asMember(store, keys));
  for (let at = 0; at < BACKUPS; at++) await writer.backup(1 + at * (SEGMENTS / BACKUPS));
  const last = await writer.segment(LAST_REVISION, LAST_REVISION);
  for (let revision = 2; revision < LAST_REVISION; revision++) {
    const extent = { first: BigInt(revision), last: BigInt(revision), timeMs: timeOf(revision) };
    store.objects.set(entryKey(lineage, { ...last, ...extent }), store.objects.get(last.key));
  }
}

function checkReach({ revision }: { revision: bigint }): void {
  if (revision !== BigInt(LAST_REVISION)) throw new Error(`the plan ends at revision ${revision}`);
}

async function measure(bucket, keyFiles: string[]): Promise<Row[]> {
  const { url, env } = bucket;
  const { keys } = await readKeyring(keyFiles, []);
  const [contents, far] = [new MemoryStore(), await openStore(url, { env })];
  const store = asMember(far, keys);
  async function planRestore() {
    const plan = await resolveMoment(store, { kind: 'latest' });
    checkReach(plan);
    await describeBackup(store, plan.base);
  }
  const planRecover = async () => checkReach((await reachOf(store, lineage)).plan);
  async function list() {
    const flags = [`--backup-store=${url}`, ...keyFiles.map((file) => `--backup-key=${file}`)];
    const { stdout, stderr } = await run(CTL, ['backup', 'list', ...flags], { env });
    if (stdout.match(/ good /g)?.length !== BACKUPS) throw new Error(`backup list is short: ${stderr}`);
  }
  async function rowsOf(what: string, work, { isBaseline = false } = {}): Promise<Row[]> {
    const runs = isBaseline ? 1 : runCount();
    const before = await bucket.requestCount();
    const samples = await sample(() => secondsOf(work), runs);
    const requests = ((await bucket.requestCount()) - before) / runs;
    const label = `${keys.length > 0 ? 'With a key' : 'Plain'}: ${what}`;
    return [
      { what: label, samples, unit: 's', target: isBaseline ? undefined : 2 },
      { what: `${label}, requests`, samples: [requests], target: isBaseline ? undefined : 50 },
    ];
  }
  try {
    await fill(contents, keys);
    await bucket.copy(contents);
    const baseline = await rowsOf('planning `restore latest` with no cache', planRestore, {
      isBaseline: true,
    });
    await refreshDescriptionCache(asMember(contents, keys), silentLog, {});
    if (!contents.objects.has(DESCRIPTION_CACHE_KEY)) throw new Error('the cache was not written');
    await bucket.copy(contents);
    return [
      ...baseline,
      ...(await rowsOf('planning `restore latest`', planRestore)),
      ...(await rowsOf('planning `recover`', planRecover)),
      ...(await rowsOf('`backup list`, whole', list)),
    ];
  } finally {
    far.close();
  }
}

const dir = mkdtempSync(path.join(tmpdir(), 'planning-'));
const bucket = await startDistantBucket(REQUEST_MS);
try {
  const keyFile = path.join(dir, 'backup.key');
  await createKeyFile(keyFile);
  const rows = [...(await measure(bucket, [])), ...(await measure(bucket, [keyFile]))];
  printResults(rows, `${BACKUPS} backups and ${SEGMENTS} segments over S3's API, ${REQUEST_MS} ms a request`);
} finally {
  bucket.stop();
  rmSync(dir, { recursive: true });
}
