// Plans a restore and a recover, and lists the backups, in a bucket of 5,000 backups and 20,000 segments.
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import http from 'node:http';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { describeBackup } from '../../src/archive/catalog.js';
import { DESCRIPTION_CACHE_KEY, refreshDescriptionCache } from '../../src/archive/description-cache.js';
import { reachOf, resolveMoment } from '../../src/journal/resolve.js';
import { createKeyFile, readKeyring } from '../../src/options/key-files.js';
import { silentLog } from '../../src/runtime/log.js';
import { openStore } from '../../src/store/open.js';
import { asMember, writerTo } from '../../test/archive/keyed.js';
import { lineage } from '../../test/archive/workbench.js';
import { startMinio } from '../../test/parts/minio.js';
import { MemoryStore } from '../../test/store/memory-store.js';
import { CTL, run } from '../harness/programs.js';
import { runCount, sample, secondsOf } from './shared/statistics.js';
import { printResults, type Row } from './shared/table.js';

const [BACKUPS, SEGMENTS, BATCH, REQUEST_MS] = [5000, 20_000, 1000, 50];

/** Answers every read after 50 ms. It remembers MinIO's answers, since MinIO takes far longer to list than S3 does. */
async function startFront(target: string) {
  const answers = new Map();
  const ask = async ({ url, method, headers }) => {
    const [answer] = await once(http.request(target + url, { method, headers }).end(), 'response');
    return { status: answer.statusCode, headers: answer.headers, body: await buffer(answer) };
  };
  const server = http.createServer(async (request, response) => {
    front.requests += 1;
    if (!answers.has(request.url)) answers.set(request.url, ask(request));
    const [{ status, headers, body }] = await Promise.all([answers.get(request.url), delay(front.delayMs)]);
    response.writeHead(status, headers).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const front = {
    server,
    answers,
    requests: 0,
    delayMs: 0,
    endpoint: `http://127.0.0.1:${server.address().port}`,
  };
  return front;
}

/** The product's own writers make every object. */
async function fill(minio, bucket: string, keys) {
  const each = SEGMENTS / BACKUPS;
  for (let at = 1; at <= SEGMENTS; at += BATCH) {
    const batch = new MemoryStore();
    const writer = writerTo(asMember(batch, keys));
    for (let revision = at; revision < at + BATCH; revision++) {
      if (revision % each === 1) await writer.backup(revision);
      await writer.segment(revision + 1, revision + 1);
    }
    const objects = {};
    for await (const { key } of batch.list('')) objects[key] = (await batch.get(key)).body;
    await minio.putAll(bucket, 'main', objects);
  }
}

async function measure(minio, keyFiles: string[]): Promise<Row[]> {
  const bucket = await minio.bucket();
  const url = `s3://${bucket}/main`;
  const { keys } = await readKeyring(keyFiles, []);
  const front = await startFront(minio.endpoint);
  const env = { ...minio.env, S3_ENDPOINT: front.endpoint };
  const [direct, far] = [await openStore(url, { env: minio.env }), await openStore(url, { env })];
  const store = asMember(far, keys);
  const plan = async () => describeBackup(store, (await resolveMoment(store, { kind: 'latest' })).base);
  async function list() {
    const flags = [`--backup-store=${url}`, ...keyFiles.map((file) => `--backup-key=${file}`)];
    const { stdout, stderr } = await run(CTL, ['backup', 'list', ...flags], { env });
    if (stdout.split('\n').length < BACKUPS) throw new Error(`backup list is short: ${stderr}`);
  }
  async function rowsOf(what: string, work, runs: number, hasTarget = true): Promise<Row[]> {
    front.delayMs = 0;
    await work();
    Object.assign(front, { delayMs: REQUEST_MS, requests: 0 });
    const samples = await sample(() => secondsOf(work), runs);
    const label = `${keys.length > 0 ? 'With a key' : 'Plain'}: ${what}`;
    return [
      { what: label, samples, unit: 's', target: hasTarget ? 2 : undefined },
      { what: `${label}, requests`, samples: [front.requests / runs], target: hasTarget ? 50 : undefined },
    ];
  }
  try {
    await fill(minio, bucket, keys);
    const baseline = await rowsOf('planning `restore latest` with no cache', plan, 1, false);
    await refreshDescriptionCache(direct, silentLog, {});
    if (!(await direct.get(DESCRIPTION_CACHE_KEY))) throw new Error('the cache was not written');
    front.answers.clear();
    return [
      ...baseline,
      ...(await rowsOf('planning `restore latest`', plan, runCount())),
      ...(await rowsOf('planning `recover`', () => reachOf(store, lineage), runCount())),
      ...(await rowsOf('`backup list`, whole', list, runCount())),
    ];
  } finally {
    for (const each of [direct, far]) each.close();
    front.server.close().closeAllConnections();
  }
}

const dir = mkdtempSync(path.join(tmpdir(), 'planning-'));
const minio = await startMinio();
try {
  const keyFile = path.join(dir, 'backup.key');
  await createKeyFile(keyFile);
  const rows = [...(await measure(minio, [])), ...(await measure(minio, [keyFile]))];
  printResults(rows, `${BACKUPS} backups and ${SEGMENTS} segments in MinIO, ${REQUEST_MS} ms a request`);
} finally {
  await minio.stop();
  rmSync(dir, { recursive: true });
}
