import { sleep } from '../runtime/clock.js';
import { explain } from '../runtime/errors.js';
import { backoffMs } from '../runtime/random.js';
import { deviceSizeBytes } from './device.js';
import { grow } from './file-system.js';
import type { HostSystem } from './host-system.js';
import type { Runtime } from './keep-trying.js';
import { type MountedDisk, verifyMount } from './mount.js';
import type { Problems } from './problems.js';

const POLL_MS = 5000;
const RETRY = { firstMs: 10_000, maxMs: 10 * 60_000 };

/** Grows the file system at the start and whenever the kernel reports a new size. It asks the cloud nothing. */
export async function followSize(
  { device, type, mountPoint }: MountedDisk,
  { host, runtime, problems }: { host: HostSystem; runtime: Runtime; problems: Problems },
  signal: AbortSignal,
): Promise<void> {
  let filledBytes: number | undefined;
  let failures = 0;
  while (!signal.aborted) {
    try {
      const sizeBytes = await deviceSizeBytes(host, device);
      if (sizeBytes !== filledBytes) {
        await verifyMount(host, device, mountPoint);
        await grow(host, device, type, mountPoint);
        if (filledBytes) runtime.log.info(`grew ${mountPoint} to ${Math.round(sizeBytes / 2 ** 20)} MiB`);
        filledBytes = sizeBytes;
      }
      failures = 0;
      problems.clear('growth');
    } catch (error) {
      failures += 1;
      problems.raise('growth', `cannot grow ${mountPoint} to the size of its volume: ${explain(error)}`);
    }
    await sleep(runtime.clock, failures ? backoffMs(failures, RETRY, runtime.random) : POLL_MS, signal);
  }
}
