// Writes and reads an OCI image layout in a tar file, which skopeo calls an `oci-archive`.
import { mkdir, readFile, rename, stat, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { inTempDir, run } from '../command.js';
import { packFolder, type Packing, sha256Of, tarFolder } from './archive.js';

interface Descriptor {
  mediaType: string;
  digest: string;
  size: number;
}

/** How a container starts. */
export interface ImageConfig {
  Entrypoint: string[];
  Env: string[];
  Labels: Record<string, string>;
}

export interface Image {
  name: string;
  tag: string;
  config: ImageConfig;
  /** Folders, lowest first. */
  layers: string[];
}

const mediaType = (kind: string): string => `application/vnd.oci.image.${kind}`;
const blobPath = (layout: string, digest: string): string => path.join(layout, 'blobs', ...digest.split(':'));

export function writeImage(
  { name, tag, config, layers }: Image,
  archive: string,
  packing: Packing,
): Promise<void> {
  return inTempDir(async (layout) => {
    await mkdir(path.join(layout, 'blobs/sha256'), { recursive: true });
    async function addBlob(kind: string, file: string): Promise<Descriptor> {
      const [digest, { size }] = [`sha256:${await sha256Of(file)}`, await stat(file)];
      await rename(file, blobPath(layout, digest));
      return { mediaType: mediaType(kind), digest, size };
    }
    async function addJson(kind: string, value: object): Promise<Descriptor> {
      await writeFile(path.join(layout, kind), JSON.stringify(value));
      return addBlob(kind, path.join(layout, kind));
    }

    const packed = await Promise.all(
      layers.map(async (folder, index) => {
        const file = path.join(layout, `layer-${index}`);
        const { tarSha256 } = await packFolder(folder, file, packing);
        return { diffId: `sha256:${tarSha256}`, blob: await addBlob('layer.v1.tar+gzip', file) };
      }),
    );
    const platform = { architecture: process.arch === 'x64' ? 'amd64' : process.arch, os: 'linux' };
    const rootfs = { type: 'layers', diff_ids: packed.map((layer) => layer.diffId) };
    const manifest = await addJson('manifest.v1+json', {
      schemaVersion: 2,
      mediaType: mediaType('manifest.v1+json'),
      config: await addJson('config.v1+json', { ...platform, config, rootfs }),
      layers: packed.map((layer) => layer.blob),
    });
    const annotations = {
      'org.opencontainers.image.ref.name': tag,
      'io.containerd.image.name': `${name}:${tag}`,
    };
    const manifests = [{ ...manifest, platform, annotations }];
    const index = { schemaVersion: 2, mediaType: mediaType('index.v1+json'), manifests };
    await writeFile(path.join(layout, 'index.json'), JSON.stringify(index));
    await writeFile(path.join(layout, 'oci-layout'), JSON.stringify({ imageLayoutVersion: '1.0.0' }));
    await tarFolder(layout, archive);
  });
}

/** Unpacks an image's files into a folder, checking each blob against its digest and size. */
export function unpackImage(archive: string, root: string): Promise<ImageConfig> {
  return inTempDir(async (layout) => {
    await run('tar', ['-xf', archive, '-C', layout]);
    const readJson = async (file: string) => JSON.parse(await readFile(file, 'utf8'));
    async function checked({ digest, size }: Descriptor): Promise<string> {
      const file = blobPath(layout, digest);
      if (`sha256:${await sha256Of(file)}` === digest && (await stat(file)).size === size) return file;
      throw new Error(`${archive} is damaged: blob ${digest} does not match its descriptor`);
    }

    const index = await readJson(path.join(layout, 'index.json'));
    const manifest = await readJson(await checked(index.manifests[0]));
    await mkdir(root, { recursive: true });
    for (const layer of manifest.layers) await run('tar', ['-xpzf', await checked(layer), '-C', root]);
    return (await readJson(await checked(manifest.config))).config;
  });
}
