import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { blocksOf, type Examples } from '../../test/docs/code-blocks.js';
import { partPath } from '../../test/parts/programs.js';
import type { TestCluster } from './cluster.js';
import type { TestHost } from './host.js';
import { CLEAN_ENV, CTL, run } from './programs.js';

const SAY_YES = 'case "$*" in *--dry-run*) ;; restore\\ *) set -- "$@" --yes;; esac';

/** Goes before a guide's commands in bash, on a host that has the ctl installed. */
export const AS_OPERATOR = `etcd-manager-ctl() { ${SAY_YES}; command etcd-manager-ctl "$@"; }`;

/** It runs as on a member's host, where the operator says yes, and looks again at a status that one late probe has spoiled. */
const CTL_SCRIPT = `#!/bin/sh
${SAY_YES}
[ "$*" != status ] || for _ in 1 2 3 4 5 6 7 8; do
  if shown=$("$CTL" --runtime-dir "$RUNTIME_DIR" status); then printf '%s\\n' "$shown"; exit 0; fi
  sleep 1
done
exec "$CTL" --runtime-dir "$RUNTIME_DIR" "$@"
`;

/** Follows a page of the manual block by block, so that its commands and flags cannot go stale. */
export class Guide {
  #blocks: string[] = [];

  /** Commands run in `dir`. The page's variables are in `variables`, and those that its commands set are added. */
  constructor(
    readonly dir: string,
    readonly variables: Record<string, string>,
  ) {
    mkdirSync(path.join(dir, 'bin'));
    writeFileSync(path.join(dir, 'bin/etcd-manager-ctl'), CTL_SCRIPT, { mode: 0o755 });
  }

  open(page: string, heading: string, examples?: Examples): void {
    expect(this.#blocks, 'blocks that were not followed').to.be.empty;
    this.#blocks = blocksOf(page, heading, examples).map(({ code }) => code);
  }

  /** Runs the next block on the cluster's first host, and gives all that it printed, on one line. */
  async run({ dir, hosts }: TestCluster): Promise<string> {
    const script = this.#blocks.shift();
    const set = [...script.matchAll(/^(\w+)=/gm)].map(([, name]) => `echo "set ${name}=$${name}"`);
    const folders = [
      path.join(this.dir, 'bin'),
      partPath('age', ''),
      partPath('etcdutl', ''),
      partPath('kubernetes', ''),
      CLEAN_ENV.PATH,
    ];
    const runtimeDir = path.join(dir, `run-${hosts[0].name}`);
    const env = { ...this.variables, PATH: folders.join(':'), CTL, RUNTIME_DIR: runtimeDir };
    const whole = ['cd "$0"', script, ...set].join('\n');
    const { code, stdout, stderr } = await run('sh', ['-ec', whole, this.dir], { env });
    expect(code, `${script}${stdout}${stderr}`).to.equal(0);
    for (const [, name, value] of stdout.matchAll(/^set (\w+)=(.*)$/gm)) this.variables[name] = value;
    return `${stdout}${stderr}`.replace(/\s+/g, ' ');
  }

  /** The next block, as a daemon's flags. */
  flags(): string[] {
    const block = this.#blocks.shift().replace(/\$(\w+)/g, (_whole, name) => this.variables[name]);
    return block.trim().split('\n');
  }
}

/** Restarts the daemons with these flags, and leaves etcd running. */
export async function reload(hosts: TestHost[], flags: string[]): Promise<void> {
  await Promise.all(hosts.map((host) => host.stop('SIGUSR2')));
  for (const host of hosts) Object.assign(host, { flags }).start();
}
