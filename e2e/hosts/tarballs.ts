import { mkdir, symlink } from 'node:fs/promises';
import path from 'node:path';
import { inTempDir, run } from '../../scripts/command.js';
import { buildRelease } from '../../scripts/packaging/release-files.js';
import { partPath } from '../../test/parts/programs.js';

/** Puts what an operator downloads into the folder: our release, and etcd packed as its own releases are. */
export async function makeTarballs(folder: string, etcdVersion: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  const name = `etcd-v${etcdVersion}-linux-amd64`;
  const packEtcd = inTempDir(async (work) => {
    await symlink(partPath(`etcd ${etcdVersion}`, '.'), path.join(work, name));
    const tarball = path.join(folder, `${name}.tar.gz`);
    await run('tar', ['--dereference', '-I', 'gzip -1', '-cf', tarball, '-C', work, `${name}/etcd`]);
  });
  await Promise.all([packEtcd, buildRelease(folder, { gzipLevel: 0 })]);
}
