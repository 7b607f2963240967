import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { readdir } from 'node:fs/promises';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { inTempDir, run } from '../command.js';

/** The same files give the same bytes, whoever packs them and whenever. */
const REPRODUCIBLE = [
  '--format=gnu',
  '--sort=name',
  '--mtime=2020-01-01 00:00Z',
  '--owner=0',
  '--group=0',
  '--numeric-owner',
];

export interface Packing {
  /** From 0, which is quickest, to 9. */
  gzipLevel?: number;
}

export async function tarFolder(folder: string, tarFile: string): Promise<void> {
  const names = (await readdir(folder)).sort();
  await run('tar', ['-cf', tarFile, ...REPRODUCIBLE, '--mode=a+rX,ug-s', '-C', folder, '--', ...names]);
}

/** Writes a folder's contents as a gzipped tar, and returns the checksums after and before compression. */
export function packFolder(
  folder: string,
  file: string,
  { gzipLevel }: Packing,
): Promise<{ sha256: string; tarSha256: string }> {
  return inTempDir(async (work) => {
    const tarFile = path.join(work, 'tar');
    await tarFolder(folder, tarFile);
    const gzip = createGzip({ level: gzipLevel, chunkSize: 1024 * 1024 });
    await pipeline(createReadStream(tarFile, { highWaterMark: 1024 * 1024 }), gzip, createWriteStream(file));
    return { sha256: await sha256Of(file), tarSha256: await sha256Of(tarFile) };
  });
}

export async function sha256Of(file: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(file)) hash.update(chunk);
  return hash.digest('hex');
}
