import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { TestHost } from '../harness/host.js';
import { CLEAN_ENV, CTL } from '../harness/programs.js';

/** Starts etcd-manager-ctl against one daemon, as an operator would. */
export function startCommand({ cluster, endpoint }: TestHost, args: string[]) {
  const reach = [
    `--endpoint=${endpoint}`,
    `--pki-dir=${cluster.pkiDir}`,
    `--backup-store=${cluster.storeUrl}`,
  ];
  const child = spawn(CTL, [...reach, ...args], {
    env: { ...CLEAN_ENV, ...cluster.env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const ended = once(child, 'close');
  const command = {
    output: '',
    code: undefined as number | undefined,
    /** It has shown its plan or its first progress, so faults from now on fall into the work. */
    underWay: Promise.race([once(child.stderr, 'data'), ended]),
  };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (command.output += text));
  void ended.then(([code]) => (command.code = code ?? -1));
  return command;
}
