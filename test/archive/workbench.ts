import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { mock } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { expect } from 'chai';
import { encodeMeta, encodeOwn } from '../../src/archive/descriptions.js';
import { keyEntries } from '../../src/snapshot/keys.js';
import { backupKey, backupTimeMs } from '../../src/archive/names.js';
import { takeBackup } from '../../src/archive/take-backup.js';
import { FileStore } from '../../src/store/file/store.js';
import { testBinaries } from '../parts/plain-etcd.js';
import { DEFAULT_ETCD } from '../parts/programs.js';

export const KOPS_FIXTURES = fileURLToPath(new URL('../fixtures/kops', import.meta.url));
export const KOPS_NAMES = ['2026-12-25T11:01:21Z-000002', '2026-12-25T11:01:33Z-000002'];
export const lineage = { clusterUid: 'uid', epoch: 1, token: 'first' };
export const spec = { memberCount: 3, etcdVersion: DEFAULT_ETCD };
/** For a journal that begins with a new etcd. */
export const emptyBase = () => [{ name: 'empty', revision: 1n, timeMs: 0, lineage }];

/** A fresh directory and store for each test, and what most calls need. Call it inside a `describe`. */
export function workbench() {
  const cleanUps = [];
  const bench = {
    root: '',
    store: undefined as FileStore,
    tools: undefined,
    file: (...names) => path.join(bench.root, ...names),
    /** Runs after the test, last first. */
    later: (cleanUp) => cleanUps.push(cleanUp),
    backUp: (client, more = {}) =>
      takeBackup({
        client,
        store: bench.store,
        lineage,
        spec,
        etcdVersion: DEFAULT_ETCD,
        reason: { kind: 'periodic' },
        ...more,
      }),
    flipByte(name, fraction = 0.5) {
      const file = bench.file('store', backupKey(name, 'data'));
      const bytes = readFileSync(file);
      bytes[Math.floor(bytes.length * fraction)] ^= 0x10;
      writeFileSync(file, bytes);
    },
  };
  beforeEach(() => {
    bench.root = mkdtempSync(path.join(tmpdir(), 'backup-test-'));
    mkdirSync(bench.file('store'));
    bench.store = new FileStore(bench.file('store'));
    bench.tools = {
      store: bench.store,
      binaries: testBinaries,
      tuning: { variables: {} },
      workDir: bench.file('work'),
    };
  });
  afterEach(async () => {
    for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
    await rm(bench.root, { recursive: true, force: true });
  });
  return bench;
}

/** The objects of a backup whose data nobody will read. With no reason, as kOps writes it. */
export function backupObjects(name, reason?) {
  const takenMs = backupTimeMs(name) ?? 0;
  const sums = { sizeBytes: 4, sha256: '', snapshotBytes: 4, snapshotSha256: '' };
  return {
    [backupKey(name, 'data')]: 'data',
    [backupKey(name, 'meta')]: encodeMeta({ etcdVersion: '3.5.16', takenMs, spec }),
    ...(reason && {
      [backupKey(name, 'sidecar')]: encodeOwn({
        takenMs,
        reason,
        etcdVersion: '3.5.16',
        revision: 1n,
        ...sums,
      }),
    }),
  };
}

/** Writes straight into a file store's directory, which is quicker than its durable writes. */
export function plant(root, ...groups) {
  for (const [key, body] of groups.flatMap(Object.entries)) {
    mkdirSync(path.dirname(path.join(root, key)), { recursive: true });
    writeFileSync(path.join(root, key), body);
  }
}

/** The start of a snapshot, altered to say that the whole has this size. */
export function claiming(snapshot, sizeBytes) {
  const head = Buffer.from(snapshot.subarray(0, 8192));
  head.writeBigUInt64LE(BigInt(sizeBytes / head.readUInt32LE(24)), 56);
  return head;
}

/** The store with some of its calls replaced. */
export function altered(store, calls) {
  return new Proxy(store, {
    get: (target, name) =>
      calls[name] ?? (typeof target[name] === 'function' ? target[name].bind(target) : target[name]),
  });
}

export async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

export const contents = (view) => collect(keyEntries(view));

export async function putMany(client, keys, value = 'v', lease = '0') {
  for (let at = 0; at < keys.length; at += 128) {
    const puts = keys
      .slice(at, at + 128)
      .map((key) => ({ key: Buffer.from(key), value: Buffer.from(value), lease }));
    await client.raw.kv.txn({ success: puts.map((put) => ({ request_put: put })) });
  }
}

export const numbered = (prefix, count) =>
  Array.from({ length: count }, (_, n) => `${prefix}${String(n).padStart(5, '0')}`);

export async function failure(work, code, message) {
  const error = await work.then(
    () => expect.fail(`expected a failure with ${code}`),
    (caught) => caught,
  );
  expect(error.message).to.match(message);
  expect(error.code).to.equal(code);
  return error;
}

export async function until(condition, timeoutMs = 40_000) {
  for (const deadline = Date.now() + timeoutMs; !(await condition()); await delay(10)) {
    if (Date.now() > deadline) throw new Error(`never came true: ${condition}`);
  }
}

/** Starts the work, and has this long pass at once for the timers that it sets as it starts. */
export function overdue(ms, start) {
  mock.timers.enable({ apis: ['setTimeout'] });
  try {
    const work = start();
    mock.timers.tick(ms);
    return work;
  } finally {
    mock.timers.reset();
  }
}
