import { cp, mkdir, symlink } from 'node:fs/promises';
import path from 'node:path';
import { RELEASE } from '../../src/runtime/release.js';
import { CHECKOUT, inTempDir } from '../command.js';
import { type ImageConfig, writeImage } from './oci.js';
import { RELEASE_NAME, type ReleaseOptions, stageRelease } from './release-files.js';

/** Not under /opt, which kOps covers with a volume. */
const HOME = '/usr/lib/etcd-manager';

/** kOps' launch command names one of the first two, by the version of kOps. */
const PROGRAM_FOLDERS = ['/', '/ko-app', '/usr/local/bin'];

export const IMAGE_CONFIG: ImageConfig = {
  Entrypoint: ['/etcd-manager'],
  Env: [
    `PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:${HOME}/bin`,
    // The usual sign of a container. It has the daemon copy etcd's log to its own output.
    'container=oci',
    // kOps may mount the host's trusted CAs here, and Node would not look by itself.
    'NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt',
  ],
  Labels: {
    'org.opencontainers.image.title': 'etcd-manager',
    'org.opencontainers.image.version': RELEASE,
    'org.opencontainers.image.licenses': 'Apache-2.0',
  },
};

/** Lays out our own layer. Over a copy of the base, this gives the image's files with no archive. */
export async function stageImageFiles(root: string, options: ReleaseOptions = {}): Promise<void> {
  await stageRelease(path.join(root, HOME), options);
  await cp(path.join(CHECKOUT, 'scripts/packaging/go-runner'), path.join(root, 'go-runner'));
  for (const folder of PROGRAM_FOLDERS) {
    await mkdir(path.join(root, folder), { recursive: true });
    for (const name of ['etcd-manager', 'etcd-manager-ctl']) {
      await symlink(`${HOME}/bin/${name}`, path.join(root, folder, name));
    }
  }
}

/** Builds the image over a base from `buildImageBase`, and returns the archive's path. */
export function buildImage(base: string, outputDir: string, options: ReleaseOptions = {}): Promise<string> {
  return inTempDir(async (root) => {
    const archive = path.resolve(outputDir, `${RELEASE_NAME}.oci.tar`);
    await stageImageFiles(root, options);
    await mkdir(outputDir, { recursive: true });
    await writeImage(
      { name: 'localhost/etcd-manager', tag: RELEASE, config: IMAGE_CONFIG, layers: [base, root] },
      archive,
      options,
    );
    return archive;
  });
}
