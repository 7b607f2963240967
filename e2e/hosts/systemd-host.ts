import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { run } from '../../scripts/command.js';
import { NSPAWN_ROOT } from '../../test/parts/programs.js';

const BOOT = `
  root=$1; shift
  mount -t tmpfs tmpfs /run
  for group in $GROUPS_TO_JOIN; do echo $$ >"$group/cgroup.procs"; done
  exec systemd-nspawn --directory="$root" --register=no --keep-unit --private-network \\
    --link-journal=no --console=pipe --boot "$@"`;

/** The hierarchies that systemd tracks processes in, on a unified or a hybrid host. */
const HIERARCHIES = ['', 'systemd', 'unified']
  .map((name) => path.join('/sys/fs/cgroup', name))
  .filter((folder) => existsSync(path.join(folder, 'cgroup.procs')));

/** Boots a copy of a Debian system, with systemd as its first process and only loopback for a network. */
export async function bootSystemdHost(dir: string, binds: Record<string, string>) {
  const root = path.join(dir, 'root');
  await run('cp', ['-a', NSPAWN_ROOT, root]);
  const groups = HIERARCHIES.map((folder) => path.join(folder, path.basename(dir)));
  for (const group of groups) await mkdir(group);
  const flags = Object.entries(binds).map(([inside, outside]) => `--bind-ro=${outside}:${inside}`);
  const nspawn = spawn('unshare', ['--mount', 'sh', '-ec', BOOT, 'sh', root, ...flags], {
    env: { ...process.env, GROUPS_TO_JOIN: groups.join(' ') },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  let output = '';
  for (const stream of [nspawn.stdout, nspawn.stderr]) stream.on('data', (chunk) => (output += chunk));
  const exited = once(nspawn, 'exit');
  const firstProcess = () => readFileSync(`/proc/${nspawn.pid}/task/${nspawn.pid}/children`, 'utf8').trim();

  const host = {
    root,
    get pid(): number {
      return Number(firstProcess());
    },
    /** Runs a command on the host. */
    async run(...command: string[]): Promise<string> {
      const env = { PATH: '/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' };
      return (await run('nsenter', ['--all', `--target=${firstProcess()}`, ...command], { env })).trim();
    },
    async destroy(): Promise<void> {
      // The kernel ends every process of the host with its first.
      if (nspawn.exitCode === null) process.kill(Number(firstProcess() || nspawn.pid), 'SIGKILL');
      await exited;
      await run('find', [...groups, '-depth', '-type', 'd', '-delete']);
    },
  };

  // Until the first process is systemd, it may not have left this machine's namespaces.
  const isSystemd = async () => readFileSync(`/proc/${firstProcess()}/comm`, 'utf8') === 'systemd\n';
  const booted = async () =>
    (await isSystemd()) && (await host.run('systemctl', 'is-active', 'multi-user.target'));
  while (!(await booted().catch(() => false))) {
    if (nspawn.exitCode !== null) {
      await host.destroy();
      throw new Error(`systemd did not boot:\n${output}`);
    }
    await delay(200);
  }
  return host;
}
