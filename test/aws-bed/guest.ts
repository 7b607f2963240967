// Runs in qemu: finds, mounts and grows one volume among real NVMe devices, and reports what it saw.
import { appendFileSync, readFileSync, statfsSync } from 'node:fs';
import { systemClock } from '../../src/runtime/clock.js';
import { silentLog as log } from '../../src/runtime/log.js';
import { systemRandom as random } from '../../src/runtime/random.js';
import { findDevice } from '../../src/volumes/device.js';
import { followSize } from '../../src/volumes/growth.js';
import { Host } from '../../src/volumes/host.js';
import { keepTrying } from '../../src/volumes/keep-trying.js';
import { mountDisk } from '../../src/volumes/mount.js';
import { Problems } from '../../src/volumes/problems.js';

const host = new Host(false);
const stop = new AbortController();
const acquisition = { signal: stop.signal, onWaiting: console.log };
const device = await keepTrying(
  { clock: systemClock, random, log },
  acquisition,
  { firstMs: 50, maxMs: 500 },
  () => findDevice(host, { volumeId: process.argv[2], deviceName: '/dev/xvdu' }),
);
const disk = await mountDisk({ host, device, mountPoint: '/mnt/volume', confirmOurs: async () => {}, log });
appendFileSync('/mnt/volume/boots', 'x');

// Its first sleep comes once it has grown the file system.
const runtime = {
  clock: { ...systemClock, after: () => (setImmediate(() => stop.abort()), () => {}) },
  random,
  log,
};
const problems = new Problems(runtime);
await followSize(disk, { host, runtime, problems }, stop.signal);

const { blocks, bsize } = statfsSync('/mnt/volume');
const boots = readFileSync('/mnt/volume/boots').length;
console.log(
  `REPORT ${JSON.stringify({ device: device.path, boots, sizeMib: (blocks * bsize) / 2 ** 20, problems: problems.list() })}`,
);
