// What explains a slow etcd. Only `doctor` loads this file, and with it systeminformation.
import { realpath } from 'node:fs/promises';
import prettyBytes from 'pretty-bytes';
import { blockDevices, currentLoad, mem } from 'systeminformation/linux';
import { countOf } from '../../cluster/phrases.js';
import type { CheckResult, Findings } from './findings.js';

/** What etcd needs beside its database, which it maps into memory. */
const SPARE_BYTES = 256 * 2 ** 20;
/** A few idle pages in swap harm nobody. */
const IDLE_SWAP_BYTES = 64 * 2 ** 20;
const BUSY_LOAD_PER_CORE = 1.5;
const STOLEN_PERCENT = 10;

type Memory = Record<'total' | 'available' | 'swaptotal' | 'swapused', number>;
type Disk = Record<'name' | 'type' | 'mount' | 'physical' | 'model' | 'device', string>;

/** Only a lack of memory is a warning. The rest explain a slow etcd, and are no fault where it is fast. */
export async function checkHost(
  findings: Findings,
  baseDir: string | undefined,
  dbSizeBytes: number,
): Promise<void> {
  await findings.run('memory', async () => judgeMemory(await mem(), dbSizeBytes));
  await findings.run('swap', async () => describeSwap(await mem()));
  await findings.run('load', async () => describeLoad(await currentLoad()));
  if (baseDir)
    await findings.run('disk-kind', async () => describeDisk(await blockDevices(), await realpath(baseDir)));
}

export function judgeMemory({ total, available }: Memory, dbSizeBytes: number): CheckResult {
  const detail = `${prettyBytes(available)} of ${prettyBytes(total)} is available`;
  const wantedBytes = dbSizeBytes + SPARE_BYTES;
  if (available >= wantedBytes) return { detail };
  return {
    detail,
    fix: `etcd reads from disk unless ${prettyBytes(wantedBytes)} is available: add memory, or move other work away`,
  };
}

export function describeSwap({ swaptotal, swapused }: Memory): CheckResult {
  if (swaptotal === 0) return { detail: 'there is none' };
  const remark = swapused > IDLE_SWAP_BYTES ? '; an etcd that is swapped out misses heartbeats' : '';
  return { detail: `${prettyBytes(swapused)} of ${prettyBytes(swaptotal)} is in use${remark}` };
}

export function describeLoad(load: {
  avgLoad: number;
  currentLoadSteal: number;
  cpus: unknown[];
}): CheckResult {
  const { avgLoad: perCore, currentLoadSteal: stolen, cpus } = load;
  const remarks = [
    ...(perCore > BUSY_LOAD_PER_CORE ? ['etcd may wait for a core or for the disk'] : []),
    ...(stolen >= STOLEN_PERCENT
      ? [`the hypervisor has taken ${stolen.toFixed(0)}% of their time since the boot`]
      : []),
  ];
  return {
    detail: [`${perCore.toFixed(1)} for each of ${countOf(cpus.length, 'core')}`, ...remarks].join('; '),
  };
}

/** Virtual disks often claim to spin. */
export function describeDisk(devices: Disk[], directory: string): CheckResult {
  const [holder] = devices
    .filter(({ mount }) => mount && `${directory}/`.startsWith(mount.replace(/\/?$/, '/')))
    .sort((a, b) => b.mount.length - a.mount.length);
  if (!holder) return { detail: `no block device is seen to hold ${directory}` };
  const { physical, model } =
    devices.find(({ type, device }) => type === 'disk' && device === holder.device) ?? holder;
  const kind =
    { SSD: 'a solid-state disk', HDD: 'a spinning or virtual disk' }[physical] ?? `a ${holder.type} device`;
  const shared = holder.mount === '/' ? ', which also holds the system' : '';
  return { detail: `${holder.name}, ${kind}${model.trim() ? ` (${model.trim()})` : ''}${shared}` };
}
