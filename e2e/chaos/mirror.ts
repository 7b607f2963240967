import { buffer } from 'node:stream/consumers';
import { constants, gunzipSync } from 'node:zlib';
import { BACKUP_FILES, backupKey } from '../../src/archive/names.js';
import type { ObjectStore } from '../../src/store/object-store.js';
import { until } from '../harness/until.js';
import { LEDGER_PREFIX } from './traffic.js';
import type { World } from './world.js';

export type Objects = Map<string, Buffer>;

const HOLDS_DATA = /(\/etcd\.backup\.gz|\.segment|\.gap)(\.age)?$/;
const AGE_HEADER = 'age-encryption.org/v1\n';
const GZIP_HEADER = Buffer.from([0x1f, 0x8b, 8, 0, 0, 0]);

export async function copyOf(store: ObjectStore): Promise<Objects> {
  const objects: Objects = new Map();
  for await (const { key } of store.list('')) {
    // Retention may have removed it since the listing.
    const found = await store.download(key).catch(() => undefined);
    if (found) objects.set(key, await buffer(found.body));
  }
  return objects;
}

/** The backups and segments that are no age files, and any other object that shows one of the run's keys. */
export function plainDataIn(objects: Objects): string[] {
  const isPlain = ([key, body]: [string, Buffer]) => {
    if (HOLDS_DATA.test(key) && body.indexOf(AGE_HEADER) !== 0) return true;
    const at = body.indexOf(GZIP_HEADER);
    const unpacked = at < 0 ? '' : gunzipSync(body.subarray(at), { finishFlush: constants.Z_SYNC_FLUSH });
    return [key, body, unpacked].some((text) => text.includes(LEDGER_PREFIX));
  };
  return [...objects].filter(isPlain).map(([key]) => key);
}

/** Call it once the writers have stopped. It throws unless the mirror catches up, and neither store has plain data. */
export async function judgeMirror({ cluster, mirror, patienceMs }: World): Promise<string> {
  const { revision } = await cluster.untilHealthy();
  await cluster.until(
    'the mirror to catch up',
    ({ journal, backups }) =>
      journal?.restorableToRevision >= revision &&
      backups?.mirror?.lagSeconds === 0 &&
      backups.mirror.backupsToCopy === 0 &&
      !backups.mirror.error,
    { timeoutMs: patienceMs },
  );
  const [{ code, stdout, stderr }, originals] = await Promise.all([
    cluster.ctl('backup', 'verify', '-o', 'json'),
    copyOf(cluster.store),
  ]);
  const proof = code === 0 && JSON.parse(stdout);
  if (!proof.mirrorProven || !(BigInt(proof.replayedToRevision ?? 0) >= revision))
    throw new Error(`the mirror alone does not restore revision ${revision}: ${stdout}${stderr}`);

  // Whatever the daemons say of it. A backup that was found damaged is rightly not copied.
  const backups = [...originals.keys()]
    .filter((key) => key.endsWith(`/${BACKUP_FILES.meta}`))
    .map((key) => key.split('/')[0]);
  const lacks = async (name: string) =>
    !(await mirror.get(backupKey(name, 'meta'))) &&
    (await cluster.store.get(backupKey(name, 'meta'))) &&
    !(await cluster.store.get(backupKey(name, 'failed')));
  for (const name of backups) await until(`backup ${name} in the mirror`, async () => !(await lacks(name)));

  const copies = await copyOf(mirror);
  for (const [{ url }, objects] of [
    [cluster.store, originals],
    [mirror, copies],
  ] as const) {
    const plain = plainDataIn(objects);
    if (plain.length > 0) throw new Error(`${url} holds plain data: ${plain.slice(0, 5).join(', ')}`);
  }
  const encrypted = [...copies.keys()].filter((key) => HOLDS_DATA.test(key)).length;
  return `the mirror alone restores revision ${revision}; its ${encrypted} backups and segments are all encrypted`;
}
