import { type SpawnOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect } from 'chai';
import { loopbackAddress } from '../../test/parts/plain-etcd.js';
import { DEFAULT_ETCD } from '../../test/parts/programs.js';
import { until } from '../harness/until.js';

/** What sets up and starts a cluster of one under a folder, on a loopback address of its own. */
export function loneMember(dir: string) {
  const address = loopbackAddress();
  const [pki, store] = [`--pki-dir=${dir}/pki`, `--backup-store=file://${dir}/store`];
  return {
    folders: ['data', 'store'],
    setUp: [
      ['certs', 'init', pki],
      ['configure-cluster', store, '--member-count=1', `--etcd-version=${DEFAULT_ETCD}`],
    ],
    flags: [
      ...['--cluster-name=etcd', '--name=etcd-a', `--peers=etcd-a=${address}`, pki, store],
      ...[`--address=${address}`, `--etcd-address=${address}`, `--data-dir=${dir}/data`],
      ...[`--runtime-dir=${dir}/run`, `--hosts-file=${dir}/hosts`],
    ],
    status: ['status', `--endpoint=${address}:8000`, pki, '--output=json'],
  };
}

/** Starts a program that runs until it is told to stop. */
export function startProgram(program: string, args: string[], options: SpawnOptions = {}) {
  const child = spawn(program, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  const exited = once(child, 'exit');
  return {
    output: () => output,
    /** Costs nothing to wait for, unlike a ctl that is started again and again. */
    formed: () => until('the cluster to form', () => expect(output).to.contain('the cluster is formed')),
    /** Returns the exit status. */
    async stop(): Promise<number | null> {
      child.kill('SIGTERM');
      return (await exited)[0];
    },
  };
}
