import { ManagerError } from '../../../src/runtime/errors.js';
import type { ObjectStore } from '../../../src/store/object-store.js';
import { RECORD_KEY } from '../../../src/store/record-object.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';
import type { Life } from './life.js';

/** `flaky` loses some replies, and lets some writes land long after they were given up. */
export type StoreFault = 'refuses' | 'hangs' | 'flaky';

const DOWN = new ManagerError('unavailable', 'the store does not answer');
const CALL_LIMIT_MS = 6000;

/** The shared store as one daemon reaches it. */
export function storeOf(world: World, host: Host, life: Life): ObjectStore {
  const { bucket, chance, scheduler } = world;
  const fail = (afterMs: number) => life.later<never>(afterMs, () => Promise.reject(DOWN));

  function read<T>(work: () => T | Promise<T>): Promise<T> {
    const fault = host.storeFault;
    if (!fault) return life.later(chance.between(2, world.setting.storeMs), work);
    if (fault !== 'flaky') return fail(fault === 'hangs' ? CALL_LIMIT_MS : 30);
    if (chance.odds(0.05)) return fail(30);
    // A slow reply is out of date when it comes.
    return life.later(2, work).then((value) => life.later(chance.spread(2, 2000), () => value));
  }

  function write<T>(what: string, work: () => Promise<T>): Promise<T> {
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
    get: (key) => read(() => bucket.objects.get(key)),
    put: (key, body, options) =>
      write(`writing ${key}`, () => {
        const before = bucket.objects.get(key);
        const outcome = bucket.put(key, body, options);
        if (key === RECORD_KEY && bucket.objects.get(key) !== before) world.leadership.recordStored(host);
        return outcome;
      }),
    delete: (keys) => write(`deleting ${keys.join()}`, () => bucket.delete(keys)),
    upload: (key, body) => write(`uploading ${key}`, () => bucket.upload(key, body)),
    download: (key) => read(() => bucket.download(key)),
    listFolders: (prefix) => read(() => bucket.listFolders(prefix, {})),
    async *list(prefix, options) {
      await read(() => {});
      yield* bucket.list(prefix, options);
    },
    sweepUnfinished: () => read(() => 0),
    checkConditionalWrites: () => read(() => {}),
    close() {},
  };
}
