import * as z from 'zod';
import { urlAt } from '../../runtime/rest/exchange.js';
import { refused } from '../../runtime/errors.js';
import { parseJson } from '../../runtime/json.js';
import type { Instance } from '../../volumes/cloud.js';
import { privateAddress, readMetadata } from '../rest/metadata.js';

const instanceSchema = z.object({
  compute: z.object({
    name: z.string(),
    vmScaleSetName: z.string(),
    subscriptionId: z.string(),
    resourceGroupName: z.string(),
    location: z.string(),
    zone: z.string(),
    storageProfile: z.object({
      dataDisks: z.array(z.object({ lun: z.string(), managedDisk: z.object({ id: z.string() }).optional() })),
    }),
  }),
  network: z.object({
    interface: z.array(
      z.object({ ipv4: z.object({ ipAddress: z.array(z.object({ privateIpAddress: z.string() })) }) }),
    ),
  }),
});

export interface AzureInstance extends Instance {
  subscription: string;
  location: string;
}

/** `GROUP/NAME`, which is the id of a disk or a VM here, from its resource id. A group comes in any letter case. */
export function idOf(resourceId: string): string {
  const parts = resourceId.split('/');
  return `${parts[4]?.toLowerCase()}/${parts.at(-1)}`;
}

/** A VM of a uniform scale set is named after the set and its number in it. */
export function scaleSetPathOf(instanceId: string): string | undefined {
  const [, group, scaleSet, index] = /^(.+)\/(.+)_(\d+)$/.exec(instanceId) ?? [];
  if (!index) return undefined;
  return `resourceGroups/${group}/providers/Microsoft.Compute/virtualMachineScaleSets/${scaleSet}/virtualMachines/${index}`;
}

export function zoneOf(location: string, zone: string | undefined): string {
  return [location.toLowerCase(), zone].filter(Boolean).join('-');
}

export async function identify(metadata: URL): Promise<AzureInstance> {
  const { compute, network } = await read(metadata);
  const { name, location } = compute;
  const id = `${compute.resourceGroupName}/${name}`.toLowerCase();
  if (!compute.vmScaleSetName || !scaleSetPathOf(id)) {
    throw refused(
      `${name} is not a VM of a scale set with uniform orchestration`,
      'put it in one, or mount the disk yourself and use --volume-provider=external',
    );
  }
  const address = privateAddress(network.interface[0]?.ipv4.ipAddress[0]?.privateIpAddress);
  return {
    id,
    zone: zoneOf(location, compute.zone),
    address,
    subscription: compute.subscriptionId,
    location,
  };
}

/** The LUN of each disk that this VM has now, by its id in lower case. */
export async function readLuns(metadata: URL): Promise<Map<string, string>> {
  const { dataDisks } = (await read(metadata)).compute.storageProfile;
  return new Map(
    dataDisks.map(({ lun, managedDisk }) => [idOf(managedDisk?.id ?? '').toLowerCase(), lun.trim()]),
  );
}

async function read(metadata: URL): Promise<z.infer<typeof instanceSchema>> {
  const url = urlAt(metadata, 'metadata/instance', { 'api-version': '2021-02-01', format: 'json' });
  return parseJson(instanceSchema, await readMetadata(url, { metadata: 'true' }), 'the instance metadata');
}
