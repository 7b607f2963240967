// Hosts made of namespaces. Each is held by a process that reads our pipe, so none outlives the test.
import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import type { Disk } from './disk.js';

const run = promisify(execFile);

/** The shell waits for `cat`, and so also reaps orphans, as a process 1 must. */
export async function hold(unshareFlags: string[], setUp: string): Promise<ChildProcess> {
  const child = spawn('unshare', [...unshareFlags, 'bash', '-ec', `${setUp}\necho ready; cat; exit`], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  await Promise.race([once(child.stdout, 'data'), once(child, 'exit')]);
  if (child.exitCode !== null) throw new Error('cannot make namespaces');
  return child;
}

export async function release(holder: ChildProcess): Promise<void> {
  if (holder.exitCode === null) await Promise.all([once(holder, 'exit'), holder.stdin.end()]);
}

/** An address as `ip` takes it. One of IPv6 is usable at once only without duplicate detection. */
export function onLink(address: string): string[] {
  return address.includes(':') ? [`${address}/64`, 'nodad'] : [`${address}/24`];
}

/** A bridge in a namespace of its own. The test has the address `.1` on it, and nothing routes beyond. */
export class Switch {
  #ports = 0;

  private constructor(private readonly holder: ChildProcess) {}

  static async start(gateway: string): Promise<Switch> {
    const network = new Switch(await hold(['--net'], 'ip link add br0 up type bridge'));
    const name = `bed${network.holder.pid}`;
    await network.plug(process.pid, name);
    await run('ip', ['address', 'add', ...onLink(gateway), 'dev', name]);
    await run('ip', ['link', 'set', name, 'up']);
    return network;
  }

  async plug(pid: number, name: string, mac?: string): Promise<void> {
    const peer = ['peer', 'name', name, ...(mac ? ['address', mac] : []), 'netns', String(pid)];
    const add = ['ip', 'link', 'add', `port${this.#ports++}`, 'up', 'master', 'br0', 'type', 'veth', ...peer];
    await run('nsenter', [`--net=/proc/${this.holder.pid}/ns/net`, ...add]);
  }

  close = () => release(this.holder);
}

const HOST_SET_UP = `
  for directory in /dev /mnt /run /sys/block; do mount -n -t tmpfs -o mode=755 tmpfs $directory; done
  mknod /dev/null c 1 3; mknod /dev/zero c 1 5; mknod /dev/random c 1 8; mknod /dev/urandom c 1 9
  ln -s /proc/self/fd /dev/fd
  echo '127.0.0.1 localhost' > /run/hosts; mount -n --bind /run/hosts /etc/hosts
  ip link set lo up`;

/** How a volume shows: with a serial in sysfs and no udev, by udev's link alone, or under its Xen name. */
export type Presentation = 'nvme' | 'by-id' | 'xen';

/** Its own processes, network, /dev, /mnt, /run and /etc/hosts. */
export class Machine {
  #nvmeDisks = 0;

  private constructor(private readonly holder: ChildProcess) {}

  static async boot(network: Switch, address: string): Promise<Machine> {
    const flags = ['--net', '--mount', '--propagation=private', '--pid', '--kill-child', '--mount-proc'];
    const machine = new Machine(await hold(flags, HOST_SET_UP));
    await network.plug(machine.pid, 'eth0');
    await machine.run('sh', '-ec', `ip address add ${address}/24 dev eth0; ip link set eth0 up`);
    return machine;
  }

  get pid(): number {
    return this.holder.pid;
  }

  /** Where the test sees one of the machine's paths. */
  path(file: string): string {
    return `/proc/${this.pid}/root${file}`;
  }

  spawn(command: string[], env: Record<string, string | undefined>): ChildProcess {
    return spawn('nsenter', [...this.#entry(), ...command], { env, stdio: ['ignore', 'pipe', 'pipe'] });
  }

  /** The program behind a process from `spawn`, which itself is only nsenter. */
  programPid(child: ChildProcess): number {
    const pid = parseInt(readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, 'utf8'));
    if (!pid) throw new Error('the program is not running');
    return pid;
  }

  async run(...command: string[]): Promise<string> {
    return (await run('nsenter', [...this.#entry(), ...command])).stdout.trim();
  }

  /** Makes a disk appear here and nowhere else, and returns its device. */
  async present(disk: Disk, volumeId: string, as: Presentation, xenName = ''): Promise<string> {
    const serial = volumeId.replace('-', '');
    const name = `nvme${++this.#nvmeDisks}n1`;
    const device = as === 'xen' ? xenName.replace('/dev/sd', '/dev/xvd') : `/dev/${name}`;
    await run('mknod', [this.path(device), 'b', ...disk.number.split(':')]);
    if (as === 'by-id') {
      mkdirSync(this.path('/dev/disk/by-id'), { recursive: true });
      symlinkSync(`../../${name}`, this.path(`/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_${serial}`));
    } else if (as === 'nvme') {
      mkdirSync(this.path(`/sys/block/${name}/device`), { recursive: true });
      writeFileSync(this.path(`/sys/block/${name}/dev`), `${disk.number}\n`);
      writeFileSync(this.path(`/sys/block/${name}/device/serial`), `${serial.padEnd(20)}\n`);
    }
    return device;
  }

  /** Kills every process in it at once. */
  destroy = () => release(this.holder);

  #entry(): string[] {
    const namespaces = `/proc/${this.pid}/ns`;
    return [
      `--net=${namespaces}/net`,
      `--mount=${namespaces}/mnt`,
      `--pid=${namespaces}/pid_for_children`,
      '--',
    ];
  }
}
