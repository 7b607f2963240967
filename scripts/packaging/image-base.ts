import { mkdir, readFile, readdir, rm, symlink, writeFile, chmod } from 'node:fs/promises';
import path from 'node:path';
import { thisDistribution, unpackPackages } from '../parts/apt.js';

/**
 * `sh`, `mkfifo` and `tee` for kOps' launch commands; and `nsenter` and `mount`
 * for `--containerized`, which does all else with the host's own programs.
 */
const PROGRAMS = ['dash', 'coreutils', 'util-linux', 'mount'];

const FILES = {
  'etc/passwd': 'root:x:0:0:root:/root:/bin/sh\n',
  'etc/group': 'root:x:0:\n',
  // Member names are in the hosts file, which must win over DNS.
  'etc/nsswitch.conf': 'passwd: files\ngroup: files\nhosts: files dns\n',
  'etc/hosts': '127.0.0.1\tlocalhost\n::1\tlocalhost\n',
};

/** A small root file system from this system's own distribution. */
export async function buildImageBase(root: string): Promise<void> {
  const at = (name: string): string => path.join(root, name);
  for (const name of ['bin', 'sbin', 'lib', 'lib64']) {
    await mkdir(at(`usr/${name}`), { recursive: true });
    await symlink(`usr/${name}`, at(name));
  }
  await unpackPackages(await thisDistribution(), ['ca-certificates'], root, { withDependencies: PROGRAMS });
  for (const name of ['info', 'locale', 'man'])
    await rm(at(`usr/share/${name}`), { recursive: true, force: true });
  for (const name of ['dev', 'etc/ssl/certs', 'opt', 'proc', 'root', 'run', 'sys', 'tmp', 'var/log']) {
    await mkdir(at(name), { recursive: true });
  }
  await chmod(at('tmp'), 0o1777);
  for (const [name, text] of Object.entries(FILES)) await writeFile(at(name), text);

  const authorities = at('usr/share/ca-certificates/mozilla');
  const names = (await readdir(authorities)).sort();
  const certificates = await Promise.all(names.map((name) => readFile(path.join(authorities, name), 'utf8')));
  await writeFile(
    at('etc/ssl/certs/ca-certificates.crt'),
    certificates.map((pem) => `${pem.trim()}\n`).join(''),
  );
}
