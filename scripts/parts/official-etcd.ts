import { createHash } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import path from 'node:path';
import { run } from '../command.js';

const VERSION = '3.5.21';
const BUILDS: Record<string, { arch: string; sha256: string }> = {
  x64: { arch: 'amd64', sha256: 'adddda4b06718e68671ffabff2f8cee48488ba61ad82900e639d108f2148501c' },
  arm64: { arch: 'arm64', sha256: '95bf6918623a097c0385b96f139d90248614485e781ec9bee4768dbb6c79c53f' },
};
const RELEASES = 'https://github.com/etcd-io/etcd/releases/download';
const ANSWER_TIMEOUT_MS = 20_000;
const DOWNLOAD_TIMEOUT_MS = 10 * 60_000;

export interface Download {
  url: string;
  sha256: string;
}

export function officialRelease(): Download {
  const build = BUILDS[process.arch];
  if (!build) throw new Error(`no checksum is known for ${process.arch}`);
  return { url: `${RELEASES}/v${VERSION}/${archiveOf(VERSION, build.arch)}`, sha256: build.sha256 };
}

/**
 * A release with the checksum that its own SHA256SUMS gives, which guards against a damaged download but not against
 * a changed release. Undefined where the releases cannot be reached.
 */
export async function listedRelease(version: string, releases = RELEASES): Promise<Download | undefined> {
  const folder = `${releases}/v${version}`;
  const file = archiveOf(version, BUILDS[process.arch]?.arch ?? process.arch);
  const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS);
  const response = await fetch(`${folder}/SHA256SUMS`, { signal }).catch(() => undefined);
  // A proxy that bars the way answers with an error of its own.
  if (!response || (!response.ok && response.status !== 404)) return undefined;
  const lines = (await response.text()).split('\n').map((line) => line.trim().split(/\s+\*?/));
  const sha256 = lines.find(([, name]) => name === file)?.[0];
  if (!sha256) throw new Error(`${folder}/SHA256SUMS gives no checksum for ${file}`);
  return { url: `${folder}/${file}`, sha256 };
}

function archiveOf(version: string, arch: string): string {
  return `etcd-v${version}-linux-${arch}.tar.gz`;
}

/** Unpacks a release into the folder, and nothing of one whose checksum is wrong. */
export async function unpackRelease({ url, sha256 }: Download, folder: string): Promise<void> {
  const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS) }).catch(
    (error: Error) => {
      throw new Error(`cannot download ${url}: ${String(error.cause ?? error)}`);
    },
  );
  if (!response.ok) throw new Error(`cannot download ${url}: HTTP ${response.status}`);
  const bytes = Buffer.from(await response.arrayBuffer());
  const actual = createHash('sha256').update(bytes).digest('hex');
  if (actual !== sha256) throw new Error(`${url} has SHA-256 ${actual}, not the expected ${sha256}`);
  const archive = path.join(folder, 'release.tar.gz');
  await writeFile(archive, bytes);
  await run('tar', ['-xzf', archive, '--strip-components=1', '--no-same-owner', '-C', folder]);
}
