import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { PORTS, type TestHost } from '../harness/host.js';
import { CLEAN_ENV } from '../harness/programs.js';

export const DNS_SUFFIX = 'internal.example.test';

/** The Go daemon looks for etcd in /opt and for peers in /tmp/discovery, so it gets a view of its own. */
const OWN_VIEW = `
  dir=$1 programs=$2 etcd=$3; shift 3
  mount --bind "$dir" /mnt; mount --bind "$programs" /mnt/peer-bin; mount --bind "$etcd" /mnt/etcd
  mount -t tmpfs tmpfs /tmp; mkdir -p "$dir" /tmp/discovery; mount --rbind /mnt "$dir"
  mount --bind /mnt/discovery /tmp/discovery; mount --bind /mnt/opt /opt
  /mnt/peer-bin/etcd-manager "$@"`;

function descendantsOf(pid: number): number[] {
  return readdirSync(`/proc/${pid}/task`)
    .flatMap((task) => readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8').match(/\d+/g) ?? [])
    .flatMap((child) => [Number(child), ...descendantsOf(Number(child))]);
}

/** kOps' real daemon on a host of a private network. Like a container, it takes its etcd with it when it ends. */
export class GoDaemon {
  readonly #process: ChildProcess;
  /** etcd writes to it too. */
  readonly logFile: string;
  readonly #logStart: number;

  constructor(
    host: TestHost,
    { programs, etcdDir, timings }: { programs: string; etcdDir: string; timings: string[] },
  ) {
    const { cluster, name, address, dataDir } = host;
    // It edits /etc/hosts, which must not be this machine's.
    if (host.wrapper.length === 0) throw new Error(`${name} is not on a private network`);
    for (const folder of ['peer-bin', 'etcd']) mkdirSync(path.join(cluster.dir, folder), { recursive: true });
    writeFileSync(path.join(dataDir, 'myid'), name);
    const flags = [
      ...['--cluster-name=etcd', `--backup-store=${cluster.storeUrl}`, `--pki-dir=${cluster.pkiDir}`],
      ...[`--address=${address}`, `--grpc-port=${PORTS.grpc}`, `--data-dir=${dataDir}`, '--v=6'],
      ...[`--dns-suffix=.${DNS_SUFFIX}`, `--peer-urls=https://__name__:${PORTS.peer}`],
      `--client-urls=https://__name__:${PORTS.client}`,
      `--quarantine-client-urls=https://__name__:${PORTS.quarantine}`,
      ...timings,
    ];
    this.logFile = path.join(cluster.dir, `${name}-go.log`);
    const log = openSync(this.logFile, 'a');
    this.#logStart = statSync(this.logFile).size;
    const [program, ...args] = [
      ...[...host.wrapper, 'unshare', '--mount', '--pid', '--kill-child'],
      ...['sh', '-ec', OWN_VIEW, 'sh', cluster.dir, programs, etcdDir, ...flags],
    ];
    this.#process = spawn(program, args, { env: CLEAN_ENV, stdio: ['ignore', log, log] });
    closeSync(log);
  }

  get isUp(): boolean {
    return this.#process.exitCode === null && this.#process.signalCode === null;
  }

  /** Its own lines since it started, without etcd's. */
  log(): string {
    const lines = readFileSync(this.logFile).subarray(this.#logStart).toString().split('\n');
    return lines.filter((line) => !line.startsWith('{')).join('\n');
  }

  /** The daemon's or its etcd's, as this machine numbers it. */
  pidOf(program: 'etcd-manager' | 'etcd'): number | undefined {
    const isIt = (pid: number) => readFileSync(`/proc/${pid}/comm`, 'utf8').trim() === program;
    return descendantsOf(this.#process.pid).find(isIt);
  }

  async stop(): Promise<void> {
    if (!this.isUp) return;
    // unshare outlives its child's namespace, so its exit shows that etcd has gone too.
    const { pid } = this.#process;
    const first = parseInt(readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8')) || pid;
    await Promise.all([once(this.#process, 'exit'), process.kill(first, 'SIGKILL')]);
  }
}
