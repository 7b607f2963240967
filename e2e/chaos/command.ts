import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { TestHost } from '../harness/host.js';
import { CLEAN_ENV, CTL } from '../harness/programs.js';
import { until } from '../harness/until.js';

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
  let remarks = 0;
  child.stderr.on('data', () => (remarks += 1));
  const spoken = (times: number) =>
    until(`${args.join(' ')} to begin`, () => remarks >= times || command.code !== undefined, {
      everyMs: 20,
    });
  const command = {
    output: '',
    code: undefined as number | undefined,
    /** Resolves once it has shown its plan, or its first progress if it has no plan. */
    planned: () => spoken(1),
    /** Resolves once the work has begun. */
    underWay: () => spoken(args.includes('--yes') ? 2 : 1),
  };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (command.output += text));
  void once(child, 'close').then(([code]) => (command.code = code ?? -1));
  return command;
}
