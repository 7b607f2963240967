import type { Cloud, Selector } from '../volumes/cloud.js';
import type { HostSystem } from '../volumes/host-system.js';

/** Each `--volume-provider` that is a cloud. Its code loads only when it is used. */
const CLOUDS = new Map([
  ['aws', async () => (await import('./aws/cloud.js')).awsCloud],
  ['gce', async () => (await import('./gce/cloud.js')).gceCloud],
  ['azure', async () => (await import('./azure/cloud.js')).azureCloud],
  ['hetzner', async () => (await import('./hetzner/cloud.js')).hetznerCloud],
  ['do', async () => (await import('./do/cloud.js')).digitalOceanCloud],
]);

export const VOLUME_PROVIDERS = [...CLOUDS.keys(), 'external'];
/** kOps' etcd-manager has these too. */
export const PROVIDERS_WE_LACK = ['openstack', 'scaleway', 'linode'];

/** Undefined where the provider is no cloud. It contacts nothing. */
export async function openCloud(
  settings: Selector & { volumeProvider?: string | undefined },
  host: HostSystem,
  env: NodeJS.ProcessEnv,
): Promise<Cloud | undefined> {
  const open = await CLOUDS.get(settings.volumeProvider ?? '')?.();
  return open?.(settings, host, env);
}
