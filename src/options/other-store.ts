import type { ObjectStore } from '../store/object-store.js';
import { openStore } from '../store/open.js';
import { parseEnvFile } from './env-file.js';
import { readSettingsFile } from './settings-file.js';

/** These describe the host and its network, and no store. */
const OF_THE_HOST = /^(PATH|HOME|NODE_EXTRA_CA_CERTS|(https?|all|no)_proxy|\w*METADATA\w*)$/i;

/**
 * A store other than the cluster's first. With a file, it gets none of the first store's variables: an endpoint or a
 * key that the file leaves out must not come from there.
 */
export async function openOtherStore(
  url: string,
  envFile: string | undefined,
  option: string,
  env: NodeJS.ProcessEnv,
): Promise<ObjectStore> {
  if (!envFile) return openStore(url, { env });
  return openStore(url, {
    env: {
      ...Object.fromEntries(Object.entries(env).filter(([name]) => OF_THE_HOST.test(name))),
      // The AWS SDK would look for an endpoint in the process's own environment.
      AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: 'true',
      ...parseEnvFile(await readSettingsFile(option, envFile), envFile, option),
    },
  });
}

export async function openMirror(
  { mirrorStore, mirrorEnvFile }: { mirrorStore?: string | undefined; mirrorEnvFile?: string | undefined },
  env: NodeJS.ProcessEnv,
): Promise<ObjectStore | undefined> {
  return mirrorStore ? openOtherStore(mirrorStore, mirrorEnvFile, '--mirror-env-file', env) : undefined;
}
