import { existsSync } from 'node:fs';
import { cp, mkdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { RELEASE } from '../../src/runtime/release.js';
import { NODE_RUNTIME, partPath } from '../../test/parts/programs.js';
import { CHECKOUT, inTempDir, run } from '../command.js';
import { packFolder, type Packing } from './archive.js';

export const RELEASE_NAME = `etcd-manager-${RELEASE}-linux-${process.arch}`;

const FROM_CHECKOUT = [
  'dist',
  'docs',
  'monitoring',
  'proto',
  'systemd',
  'CHANGELOG.md',
  'LICENSE',
  'README.md',
];

export interface ReleaseOptions extends Packing {
  /** A folder from `buildNodeRuntime`. The default is the one that the tests use. */
  runtime?: string;
}

/** Lays out all that a host with no Node needs, from the current build. */
export async function stageRelease(
  folder: string,
  { runtime = NODE_RUNTIME }: ReleaseOptions = {},
): Promise<void> {
  const at = (name: string): string => path.join(folder, name);
  const etcdutl = partPath('etcdutl', 'etcdutl');
  if (!existsSync(etcdutl)) throw new Error('a release carries etcdutl 3.5.10 or later; put one on PATH');

  await cp(runtime, folder, { recursive: true });
  for (const name of FROM_CHECKOUT.filter((name) => existsSync(path.join(CHECKOUT, name)))) {
    await cp(path.join(CHECKOUT, name), at(name), { recursive: true });
  }
  await writeFile(
    at('package.json'),
    `${JSON.stringify({ name: 'etcd-manager', version: RELEASE, type: 'module' })}\n`,
  );
  await cp(etcdutl, at('bin/etcdutl'));
  for (const name of ['etcd-manager', 'etcd-manager-ctl']) {
    await cp(path.join(CHECKOUT, 'scripts/packaging/launcher'), at(`bin/${name}`));
  }

  await cp(at('dist/LICENSES.txt'), at('licenses/libraries.txt'));
  const banner = (await run(etcdutl, ['version'])).split('\n')[0];
  const terms =
    'Copyright The etcd Authors. Licensed under the Apache License 2.0, whose text is in ../LICENSE.';
  await writeFile(at('licenses/etcdutl.txt'), `${banner}\n${terms}\n`);
}

/** Writes the tarball, with its checksum beside it as `sha256sum --check` reads it. */
export function buildRelease(outputDir: string, options: ReleaseOptions = {}): Promise<string> {
  return inTempDir(async (work) => {
    const tarball = path.join(outputDir, `${RELEASE_NAME}.tar.gz`);
    await stageRelease(path.join(work, RELEASE_NAME), options);
    await mkdir(outputDir, { recursive: true });
    const { sha256 } = await packFolder(work, tarball, options);
    await writeFile(`${tarball}.sha256`, `${sha256}  ${path.basename(tarball)}\n`);
    return tarball;
  });
}
