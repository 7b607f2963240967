import { homedir } from 'node:os';
import path from 'node:path';
import { bareVersion, specProblem } from '../../cluster/spec.js';
import { Binaries } from '../../etcd/binaries.js';
import { invalid, ManagerError } from '../../runtime/errors.js';

export interface InstalledEtcd {
  version: string;
  /** Undefined if the daemons find it by themselves. */
  binDir: string | undefined;
  /** Where its tools should be. */
  folder: string;
}

/** The wanted version, or the newest, from the first place that has any: `binDir` alone, or the cache and then PATH. */
export async function findEtcd(
  { binDir, version: wanted }: { binDir: string | undefined; version: string | undefined },
  env: NodeJS.ProcessEnv,
): Promise<InstalledEtcd> {
  const problem = wanted && specProblem({ memberCount: 1, etcdVersion: wanted });
  if (problem) throw invalid(problem, 'give another --etcd-version');
  const cache = path.join(env.XDG_CACHE_HOME || path.join(homedir(), '.cache'), 'etcd-manager', 'etcd');
  const seen: string[] = [];
  for (const place of binDir ? [binDir] : [cache, undefined]) {
    const binaries = new Binaries({ binDir: place, path: env.PATH ?? '' });
    const usable = (await binaries.versions()).filter(
      (etcdVersion) => !specProblem({ memberCount: 1, etcdVersion }),
    );
    const version = usable.findLast((each) => !wanted || each === bareVersion(wanted));
    if (version) return { version, binDir: place, folder: path.dirname(await binaries.find(version)) };
    seen.push(...usable);
  }
  throw new ManagerError(
    'not-found',
    `found no etcd ${wanted ?? '3.3 to 3.7'} in ${binDir ?? `${cache} or on PATH`}`,
    {
      hint:
        seen.length > 0
          ? `the installed versions are ${seen.join(', ')}`
          : 'install etcd, or give --etcd-bin-dir a directory that holds etcd-v<version>/etcd',
    },
  );
}
