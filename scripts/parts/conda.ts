import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import path from 'node:path';
import { Serial } from '../../src/runtime/serial.js';
import { PARTS_DIR, onPath, partPath } from '../../test/parts/programs.js';
import { run } from '../command.js';
import type { EtcdSource } from './etcd.js';

/** micromamba locks its package cache, so two at once only get in each other's way. */
const queue = new Serial();

export async function createEnvironment(prefix: string, packages: string[]): Promise<void> {
  if (!onPath('micromamba')) throw new Error('micromamba is not on PATH; install it and run this again');
  const flags = ['--quiet', '--yes', '--override-channels', '--channel=conda-forge', `--prefix=${prefix}`];
  await queue.run(() => run('micromamba', ['create', ...flags, ...packages]));
}

export const fromConda =
  (version: string): EtcdSource =>
  async (work) => {
    await createEnvironment(path.join(work, 'etcd'), [`etcd=${version}`]);
    return path.join(work, 'etcd/bin');
  };

/** An environment holds its own path, so unlike other parts it is made in place. */
export async function installCondaPart(part: string, program: string, packages: string[]): Promise<void> {
  if (existsSync(partPath(part, program))) return;
  const prefix = path.join(PARTS_DIR, part);
  const remove = () => rm(prefix, { recursive: true, force: true });
  await remove();
  await createEnvironment(prefix, packages).catch(async (error: unknown) => {
    await remove();
    throw error;
  });
}
