import { ManagerError } from '../../../src/runtime/errors.js';
import { HEARTBEAT_KEY } from '../../../src/store/heartbeat-object.js';
import type { ObjectStore, StoreCall } from '../../../src/store/object-store.js';
import { RECORD_KEY } from '../../../src/store/record-object.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';
import type { Life } from './life.js';

/** `flaky` loses some replies, and lets some writes land long after they were given up. */
export type StoreFault = 'refuses' | 'hangs' | 'flaky';

const DOWN = new ManagerError('unavailable', 'the store does not answer');
const CANCELLED = new ManagerError('unavailable', 'the call was cancelled');
const CALL_LIMIT_MS = 6000;

/** The shared store as one daemon reaches it. */
export function storeOf(world: World, host: Host, life: Life): ObjectStore {
  const { bucket, chance, scheduler } = world;
  const fail = (afterMs: number) => life.later<never>(afterMs, () => Promise.reject(DOWN));

  function read<T>(work: () => T | Promise<T>, call?: StoreCall): Promise<T> {
    if (call?.signal?.aborted) return Promise.reject(CANCELLED);
    const fault = host.storeFault;
    if (!fault) return life.later(chance.between(2, world.setting.storeMs), work);
    if (fault !== 'flaky') return fail(fault === 'hangs' ? CALL_LIMIT_MS : 30);
    if (chance.odds(0.05)) return fail(30);
    // A slow reply is out of date when it comes.
    return life.later(2, work).then((value) => life.later(chance.spread(2, 2000), () => value));
  }

  function write<T>(what: string, work: () => Promise<T>, call?: StoreCall): Promise<T> {
    if (call?.signal?.aborted) return Promise.reject(CANCELLED);
    life.beforeEffect(what);
    const fault = host.storeFault;
    if (fault && fault !== 'flaky') return read(work);
    const isLost = fault === 'flaky' && chance.odds(0.4);
    const delayMs = isLost ? chance.spread(5, 15_000) : chance.between(5, 40);
    return new Promise((resolve) =>
      life.emit(() => {
        if (isLost) resolve(fail(chance.spread(30, CALL_LIMIT_MS)));
        scheduler.after(delayMs, () => {
          const outcome = work();
          outcome.catch(() => {});
          if (!isLost) resolve(life.later(chance.between(1, 10), () => outcome));
        });
      }),
    );
  }

  return {
    url: bucket.url,
    get: (key, call) => read(() => bucket.objects.get(key), call),
    put(key, body, options) {
      const put = () => {
        const before = bucket.objects.get(key);
        const outcome = bucket.put(key, body, { condition: options?.condition });
        if (bucket.objects.get(key) === before) return outcome;
        if (key === RECORD_KEY) world.leadership.recordStored(host);
        else if (key === HEARTBEAT_KEY) world.rehearsal.lastBeatMs = scheduler.nowMs;
        else world.archive.stored(host, key);
        return outcome;
      };
      return write(`writing ${key}`, put, options);
    },
    delete(keys, call) {
      const check = world.archive.deleting(host, keys);
      const remove = () => {
        check();
        return bucket.delete(keys);
      };
      return write(`deleting ${keys.join()}`, remove, call);
    },
    async upload(key, body, call) {
      const chunks = [];
      for await (const chunk of body) chunks.push(chunk);
      await write(`uploading ${key}`, () => bucket.put(key, Buffer.concat(chunks)), call);
    },
    download: (key, call) => read(() => bucket.download(key), call),
    listFolders: (prefix, call) => read(() => bucket.listFolders(prefix, {}), call),
    async *list(prefix, options) {
      await read(() => {}, options);
      yield* bucket.list(prefix, options);
    },
    sweepUnfinished: () => read(() => 0),
    checkConditionalWrites: () => read(() => {}),
    close() {},
  };
}
