import { invalid } from '../runtime/errors.js';
import type { ObjectStore } from '../store/object-store.js';
import { openStore } from '../store/open.js';
import { overlap, serviceOf } from '../store/overlap.js';
import { parseEnvFile } from './env-file.js';
import { readSettingsFile } from './settings-file.js';

/** These describe the host and its network, and no store. */
const OF_THE_HOST = /^(PATH|HOME|NODE_EXTRA_CA_CERTS|(https?|all|no)_proxy|\w*METADATA\w*)$/i;

interface MirrorSettings {
  mirrorStore?: string | undefined;
  mirrorEnvFile?: string | undefined;
}

/** With a file, a store gets none of the first store's variables: an endpoint or a key that the file leaves out must not come from there. */
async function variablesOf(
  envFile: string | undefined,
  option: string,
  env: NodeJS.ProcessEnv,
): Promise<NodeJS.ProcessEnv> {
  if (!envFile) return env;
  return {
    ...Object.fromEntries(Object.entries(env).filter(([name]) => OF_THE_HOST.test(name))),
    // The AWS SDK would look for an endpoint in the process's own environment.
    AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: 'true',
    ...parseEnvFile(await readSettingsFile(option, envFile), envFile, option),
  };
}

/** A store other than the cluster's first. */
export async function openOtherStore(
  url: string,
  envFile: string | undefined,
  option: string,
  env: NodeJS.ProcessEnv,
): Promise<ObjectStore> {
  return openStore(url, { env: await variablesOf(envFile, option, env) });
}

export async function openMirror(
  { mirrorStore, mirrorEnvFile }: MirrorSettings,
  env: NodeJS.ProcessEnv,
): Promise<ObjectStore | undefined> {
  return mirrorStore ? openOtherStore(mirrorStore, mirrorEnvFile, '--mirror-env-file', env) : undefined;
}

/** Nothing would notice later: a store that mirrors itself is always in step, and passes every drill. */
export async function requireSeparateMirror(
  { backupStore, mirrorStore, mirrorEnvFile }: MirrorSettings & { backupStore: string },
  env: NodeJS.ProcessEnv,
): Promise<void> {
  if (!mirrorStore || !overlap(backupStore, mirrorStore)) return;
  const mirrorEnv = await variablesOf(mirrorEnvFile, '--mirror-env-file', env);
  if (serviceOf(backupStore, env) !== serviceOf(mirrorStore, mirrorEnv)) return;
  throw invalid(
    '--mirror-store and --backup-store are the same place, or one is inside the other',
    'give the mirror a bucket or a directory of its own. If the mirror has become the first store, remove --mirror-store and --mirror-env-file',
  );
}
