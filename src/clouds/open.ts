import type { Cloud, Selector } from '../volumes/cloud.js';
import type { HostSystem } from '../volumes/host-system.js';

type Env = Record<string, string | undefined>;

/** Each `--volume-provider` that is a cloud. Its code loads only when it is used. */
const CLOUDS = new Map([['aws', async () => (await import('./aws/cloud.js')).awsCloud]]);

/** Undefined where the provider is no cloud. It contacts nothing. */
export async function openCloud(
  settings: Selector & { volumeProvider?: string | undefined },
  host: HostSystem,
  env: Env,
): Promise<Cloud | undefined> {
  const open = await CLOUDS.get(settings.volumeProvider ?? '')?.();
  return open?.(settings, host, env);
}
