import { execFile, spawn, type ChildProcess } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { hold, onLink, release, Switch } from '../../test/aws-bed/machine.js';
import { claimSubnet } from '../../test/parts/subnet.js';
import { PORTS, type TestHost } from './host.js';

const BLACK_HOLE = `
  const listening = process.argv.slice(1).map((port) => new Promise((resolve) =>
    require('node:net').createServer((socket) => socket.on('error', () => {})).listen(port, resolve)));
  Promise.all(listening).then(() => console.log('ready'));
  process.stdin.resume().on('end', process.exit);`;

/**
 * Gives hosts network namespaces and hosts files of their own, so that their packets have real source
 * addresses and their names resolve through what their daemons write. It needs root and `nftables`.
 */
export class PrivateNetwork {
  readonly #holders: ChildProcess[] = [];
  #switch: Switch;
  #lastAddress = 1;

  private constructor(private readonly prefix: string) {}

  static async start(family: 'IPv4' | 'IPv6'): Promise<PrivateNetwork> {
    const network = new PrivateNetwork(
      family === 'IPv4' ? `${await claimSubnet()}.` : `fd${randomInt(10, 99)}:${randomInt(1000, 9999)}::`,
    );
    network.#switch = await Switch.start(`${network.prefix}1`);
    return network;
  }

  newAddress(): string {
    return `${this.prefix}${++this.#lastAddress}`;
  }

  /** From its next start the host runs in new namespaces, at its `address`. With IPv6, only loopback has IPv4. */
  async place(host: TestHost): Promise<void> {
    const hostsFile = this.#hostsFile(host);
    writeFileSync(hostsFile, '127.0.0.1 localhost\n');
    const holder = await hold(['--net', '--mount', '--propagation=private'], 'ip link set lo up');
    this.#holders.push(holder);
    await this.#switch.plug(holder.pid, 'eth0');
    const entry = [`--net=/proc/${holder.pid}/ns/net`, `--mount=/proc/${holder.pid}/ns/mnt`, '--'];
    const inside = (...command: string[]) => promisify(execFile)('nsenter', [...entry, ...command]);
    await inside('mount', '-n', '--bind', hostsFile, '/etc/hosts');
    await inside('ip', 'address', 'add', ...onLink(host.address), 'dev', 'eth0');
    await inside('ip', 'link', 'set', 'eth0', 'up');
    host.wrapper = ['nsenter', ...entry];
    host.flags.push(`--hosts-file=${hostsFile}`, '--etcd-address=0.0.0.0');
  }

  /** The host's disk goes to a new host, while the old address accepts connections and never answers. */
  async move(host: TestHost): Promise<void> {
    await host.powerOff();
    const [program, ...args] = host.wrapper;
    const ports = Object.values(PORTS).map(String);
    const blackHole = spawn(program, [...args, process.execPath, '-e', BLACK_HOLE, ...ports]);
    this.#holders.push(blackHole);
    await once(blackHole.stdout, 'data');
    host.address = this.newAddress();
    await this.place(host);
  }

  /** What the host has as /etc/hosts. */
  hostsOf(host: TestHost): string {
    return readFileSync(this.#hostsFile(host), 'utf8');
  }

  async close(): Promise<void> {
    await Promise.all([...this.#holders.map(release), this.#switch.close()]);
  }

  #hostsFile({ cluster, address }: TestHost): string {
    return path.join(cluster.dir, `hosts-of-${address}`);
  }
}
