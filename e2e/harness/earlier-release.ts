import { rm } from 'node:fs/promises';
import path from 'node:path';
import { CHECKOUT, run } from '../../scripts/command.js';
import { fillOnce } from '../../scripts/parts/cache.js';
import { PARTS_DIR } from '../../test/parts/programs.js';

/** Builds a commit of this repository, with its own dependencies, once. Gives the folder with its programs. */
export async function buildRelease(commit: string): Promise<string> {
  const folder = path.join(PARTS_DIR, `etcd-manager-${commit}`);
  await fillOnce(folder, async (cwd) => {
    await run('git', ['archive', `--output=${cwd}/source.tar`, commit], { cwd: CHECKOUT });
    await run('tar', ['-xf', 'source.tar'], { cwd });
    await run(process.execPath, ['scripts/setup.js', '--no-etcd'], { cwd });
    await rm(path.join(cwd, 'node_modules'), { recursive: true });
  });
  return path.join(folder, 'dist');
}
