import { existsSync } from 'node:fs';
import { copyFile, realpath } from 'node:fs/promises';
import path from 'node:path';
import semver from 'semver';
import { messageOf } from '../../src/runtime/errors.js';
import { ETCD_BIN_DIR, NEWEST_ETCD_DIR, etcdVersions, onPath, partPath } from '../../test/parts/programs.js';
import { inTempDir, run } from '../command.js';
import { type Distribution, debianSuite, thisDistribution, unpackPackages } from './apt.js';
import { fillOnce } from './cache.js';
import { listedRelease, officialRelease, unpackRelease } from './official-etcd.js';

/** Gets a build of etcd, given an empty folder to work in, and returns the folder with its programs. */
export type EtcdSource = (work: string) => Promise<string>;

export const fromPackages =
  (distribution: () => Promise<Distribution>): EtcdSource =>
  async (work) => {
    await unpackPackages(await distribution(), ['etcd-server', 'etcd-client'], work);
    return path.join(work, 'usr/bin');
  };

/** In order of preference. Some distributions' etcd is too old to have `etcdutl`, hence the third. */
const SOURCES: Record<string, EtcdSource> = {
  PATH: async () => {
    const etcd = onPath('etcd');
    if (!etcd) throw new Error('there is none');
    return path.dirname(await realpath(etcd));
  },
  "this distribution's package": fromPackages(thisDistribution),
  "Debian 13's package": fromPackages(() => debianSuite('trixie')),
  'the official release': async (work) => {
    await unpackRelease(officialRelease(), work);
    return work;
  },
};

/** Copies a source's programs into the cache, under the version that its etcd reports. */
export function cacheEtcd(source: EtcdSource, binDir = ETCD_BIN_DIR): Promise<string> {
  return inTempDir(async (work) => {
    const folder = await source(work);
    const banner = await run(path.join(folder, 'etcd'), ['--version']);
    const version = semver.valid(/^etcd Version: (\S+)/m.exec(banner)?.[1]);
    if (!version) throw new Error(`${folder}/etcd reports no version`);
    await fillOnce(path.join(binDir, `etcd-v${version}`), async (staging) => {
      for (const name of ['etcd', 'etcdctl', 'etcdutl'].filter((name) =>
        existsSync(path.join(folder, name)),
      )) {
        await copyFile(path.join(folder, name), path.join(staging, name));
      }
    });
    return version;
  });
}

/** For a version that no distribution has. False where etcd's releases cannot be reached. */
export async function cacheOfficialEtcd(version: string, releases?: string): Promise<boolean> {
  if (existsSync(path.join(NEWEST_ETCD_DIR, `etcd-v${version}`))) return true;
  const download = await listedRelease(version, releases);
  if (!download) return false;
  await cacheEtcd((work) => unpackRelease(download, work).then(() => work), NEWEST_ETCD_DIR);
  return true;
}

const hasEtcd = (): boolean => etcdVersions().some((version) => semver.gte(version, '3.3.0'));
const hasEtcdutl = (): boolean => existsSync(partPath('etcdutl', 'etcdutl'));

/** Tries each source until the cache holds an etcd to run and an `etcdutl` that can restore. */
export async function ensureEtcd(sources = SOURCES): Promise<void> {
  const failures: string[] = [];
  for (const [name, source] of Object.entries(sources)) {
    if (hasEtcd() && hasEtcdutl()) return;
    try {
      console.error(`Looking for ${hasEtcd() ? 'etcdutl' : 'etcd'} in ${name}`);
      console.error(`  got etcd ${await cacheEtcd(source)}`);
    } catch (error) {
      failures.push(`\n  ${name}: ${messageOf(error).trim().split('\n').at(-1)}`);
    }
  }
  const advice = `${failures.join('')}\nhint:  put etcd and etcdutl, 3.5.10 or later, on PATH and run this again`;
  if (!hasEtcd()) throw new Error(`found no etcd 3.3 or later${advice}`);
  if (!hasEtcdutl()) console.error(`warning: found no etcdutl, so restores will not work${advice}`);
}
