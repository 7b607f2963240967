// Unpacks distribution packages with no root and without touching the system's own apt state.
import { mkdir, readFile, readdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { onPath } from '../../test/parts/programs.js';
import { inTempDir, run } from '../command.js';

export interface Distribution {
  id: string;
  codename: string;
  /** The release first, then its updates. */
  sources: { uri: string; suite: string }[];
}

/** This system's distribution, with the mirror that its own apt sources name. */
export async function thisDistribution(): Promise<Distribution> {
  if (!onPath('apt-get')) throw new Error('this system has no apt');
  const release = await readFile('/etc/os-release', 'utf8');
  const field = (name: string): string => new RegExp(`^${name}="?([^"\n]*)`, 'm').exec(release)?.[1] ?? '';
  const [id, codename] = [field('ID'), field('VERSION_CODENAME')];
  const format = ['--format', '$(SOURCESENTRY) $(REPO_URI) $(RELEASE)'];
  const listed = await run('apt-get', ['indextargets', '--no-release-info', ...format]);
  const targets = listed
    .split('\n')
    .map((line) => line.split(' '))
    .filter(([file = '']) => file.includes('/sources.list:') || file.includes(`/${id}.sources:`));
  const sources = [codename, `${codename}-updates`, `${codename}-security`].flatMap((suite) => {
    const uri = targets.find((target) => target[2] === suite)?.[1];
    return uri ? [{ uri, suite }] : [];
  });
  if (sources[0]?.suite !== codename)
    throw new Error(`no apt source of this system is for ${id} ${codename}`);
  return { id, codename, sources };
}

/** A release of Debian, from the mirror that this system uses. */
export async function debianSuite(suite: string): Promise<Distribution> {
  const { id, sources } = await thisDistribution();
  if (id !== 'debian') throw new Error(`this system is ${id}, not Debian`);
  return { id, codename: suite, sources: [{ uri: sources[0]!.uri, suite }] };
}

/** Unpacks the packages into a folder. Their install scripts are not run. */
export function unpackPackages(
  distribution: Distribution,
  packages: string[],
  root: string,
  { withDependencies = [] as string[] } = {},
): Promise<void> {
  return inTempDir(async (work) => {
    const apt = await privateApt(distribution, work);
    await apt('update', '--error-on=any');
    if (packages.length > 0) await apt('download', ...packages);
    if (withDependencies.length > 0) {
      await apt('install', '--download-only', '--no-install-recommends', ...withDependencies);
    }
    await mkdir(root, { recursive: true });
    const archives = path.join(work, 'archives');
    const extract = 'dpkg-deb --fsys-tarfile "$1" | tar -xp --no-same-owner --keep-directory-symlink -C "$2"';
    for (const file of (await readdir(archives)).filter((name) => name.endsWith('.deb'))) {
      await run('bash', ['-o', 'pipefail', '-c', extract, 'extract', path.join(archives, file), root]);
    }
  });
}

async function privateApt({ id, sources }: Distribution, work: string) {
  for (const folder of ['lists/partial', 'archives/partial', 'none']) {
    await mkdir(path.join(work, folder), { recursive: true });
  }
  const keyring = `/usr/share/keyrings/${id}-archive-keyring.gpg`;
  const components = id === 'ubuntu' ? 'main universe' : 'main';
  const lines = sources.map(({ uri, suite }) => `deb [signed-by=${keyring}] ${uri} ${suite} ${components}\n`);
  await writeFile(path.join(work, 'sources.list'), lines.join(''));
  await writeFile(path.join(work, 'status'), '');
  const settings = {
    'Dir::State': work,
    'Dir::State::status': path.join(work, 'status'),
    'Dir::Cache': work,
    'Dir::Etc::SourceList': path.join(work, 'sources.list'),
    'Dir::Etc::SourceParts': path.join(work, 'none'),
    'Acquire::Languages': 'none',
    'Acquire::Retries': '3',
    // Run as root, apt would download as a user who cannot enter the work folder.
    'APT::Sandbox::User': 'root',
  };
  const options = Object.entries(settings).flatMap(([name, value]) => ['-o', `${name}=${value}`]);
  return (...args: string[]) =>
    run('apt-get', ['-qq', ...options, ...args], { cwd: path.join(work, 'archives') });
}
