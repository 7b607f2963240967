import { existsSync } from 'node:fs';
import { cp, mkdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { RELEASE } from '../../src/runtime/release.js';
import { partPath } from '../../test/parts/programs.js';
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

/** Lays out all that a host with no Node needs, from the current build and the running Node. */
export async function stageRelease(folder: string): Promise<void> {
  const at = (name: string): string => path.join(folder, name);
  const etcdutl = partPath('etcdutl', 'etcdutl');
  if (!existsSync(etcdutl)) throw new Error('a release carries etcdutl 3.5.10 or later; put one on PATH');
  checkNodeStandsAlone();

  await mkdir(at('licenses'), { recursive: true });
  for (const name of FROM_CHECKOUT.filter((name) => existsSync(path.join(CHECKOUT, name)))) {
    await cp(path.join(CHECKOUT, name), at(name), { recursive: true });
  }
  await writeFile(
    at('package.json'),
    `${JSON.stringify({ name: 'etcd-manager', version: RELEASE, type: 'module' })}\n`,
  );
  await cp(process.execPath, at('libexec/node'));
  await cp(etcdutl, at('bin/etcdutl'));
  for (const name of ['etcd-manager', 'etcd-manager-ctl']) {
    await cp(path.join(CHECKOUT, 'scripts/packaging/launcher'), at(`bin/${name}`));
  }

  await cp(nodeLicense(), at('licenses/node.txt'));
  await cp(at('dist/LICENSES.txt'), at('licenses/libraries.txt'));
  const banner = (await run(etcdutl, ['version'])).split('\n')[0];
  const terms =
    'Copyright The etcd Authors. Licensed under the Apache License 2.0, whose text is in ../LICENSE.';
  await writeFile(at('licenses/etcdutl.txt'), `${banner}\n${terms}\n`);
}

/** Writes the tarball, with its checksum beside it as `sha256sum --check` reads it. */
export function buildRelease(outputDir: string, packing: Packing = {}): Promise<string> {
  return inTempDir(async (work) => {
    const tarball = path.join(outputDir, `${RELEASE_NAME}.tar.gz`);
    await stageRelease(path.join(work, RELEASE_NAME));
    await mkdir(outputDir, { recursive: true });
    const { sha256 } = await packFolder(work, tarball, packing);
    await writeFile(`${tarball}.sha256`, `${sha256}  ${path.basename(tarball)}\n`);
    return tarball;
  });
}

function checkNodeStandsAlone(): void {
  const shared = Object.entries(process.config.variables).filter(
    ([name, value]) => name.startsWith('node_shared') && value === true,
  );
  if (shared.length === 0) return;
  throw new Error(
    `${process.execPath} needs libraries of this system; run this with a build from nodejs.org`,
  );
}

function nodeLicense(): string {
  const places = ['../../LICENSE', '../../share/doc/nodejs/LICENSE', '../../share/doc/nodejs/copyright'];
  const found = places.map((place) => path.join(process.execPath, place)).find((file) => existsSync(file));
  if (!found)
    throw new Error(`found no licence beside ${process.execPath}; run this with a build from nodejs.org`);
  return found;
}
