// Runs in qemu: finds, mounts and grows one volume among two real NVMe devices, in both orders.
import { appendFileSync, readdirSync, readFileSync, statfsSync, writeFileSync } from 'node:fs';
import { systemClock } from '../../src/runtime/clock.js';
import { silentLog as log } from '../../src/runtime/log.js';
import { systemRandom as random } from '../../src/runtime/random.js';
import { findDevice } from '../../src/clouds/aws/device.js';
import { followSize } from '../../src/volumes/growth.js';
import { HostSystem } from '../../src/volumes/host-system.js';
import { keepTrying } from '../../src/volumes/keep-trying.js';
import { mountDisk } from '../../src/volumes/mount.js';
import { Problems } from '../../src/volumes/problems.js';

const MOUNT_POINT = '/mnt/volume';
const DRIVER = '/sys/bus/pci/drivers/nvme';
const host = new HostSystem(false);

function sizeMib() {
  const { blocks, bsize } = statfsSync(MOUNT_POINT);
  return (blocks * bsize) / 2 ** 20;
}

async function mount() {
  const device = await keepTrying(
    { clock: systemClock, random, log },
    { signal: new AbortController().signal, onWaiting: console.log },
    { firstMs: 50, maxMs: 500 },
    () => findDevice(host, { volumeId: process.argv[2], deviceName: '/dev/xvdu' }),
  );
  return mountDisk({ host, device, mountPoint: MOUNT_POINT, confirmOurs: async () => {}, log });
}

async function use(disk) {
  appendFileSync(`${MOUNT_POINT}/mounts`, 'x');
  const stop = new AbortController();
  // Its first sleep comes once it has grown the file system.
  const clock = { ...systemClock, after: () => (setImmediate(() => stop.abort()), () => {}) };
  const runtime = { clock, random, log };
  const problems = new Problems(runtime);
  await followSize(disk, { host, runtime, problems }, stop.signal);
  const mounts = readFileSync(`${MOUNT_POINT}/mounts`).length;
  const seen = { device: disk.device.path, mounts, sizeMib: sizeMib(), problems: problems.list() };
  await host.run('busybox', 'umount', MOUNT_POINT);
  return seen;
}

/** Has the kernel number the controllers the other way round, as another boot may. */
function swapOrder() {
  const addresses = readdirSync('/sys/class/nvme')
    .sort()
    .map((name) => readFileSync(`/sys/class/nvme/${name}/address`, 'utf8').trim());
  for (const address of addresses) writeFileSync(`${DRIVER}/unbind`, address);
  for (const address of addresses.reverse()) writeFileSync(`${DRIVER}/bind`, address);
}

const first = await use(await mount());
// qemu cannot enlarge an NVMe device while it runs, so the file system is made smaller instead.
await host.run('resize2fs', '-f', first.device, '32M');
swapOrder();
const disk = await mount();
const shrunkMib = sizeMib();
console.log(`REPORT ${JSON.stringify({ first, shrunkMib, second: await use(disk) })}`);
