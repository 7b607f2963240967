import { isIP } from 'node:net';
import { DescribeInstancesCommand, EC2Client } from '@aws-sdk/client-ec2';
import { withAttemptsTold } from '../../runtime/aws-attempts.js';
import { hasCode, ManagerError } from '../../runtime/errors.js';
import { keptOnce } from '../../runtime/kept-once.js';
import type { Instance } from '../../volumes/cloud.js';
import { clientSettings, everyPage } from './calls.js';
import { readMetadata } from './metadata.js';

/** The instance that this daemon runs on. */
export interface Ec2Instance extends Instance {
  ec2: EC2Client;
  /** Reads a path below `meta-data/`. */
  metadata(path: string): Promise<string>;
}

/** Asks the metadata service when first called, and keeps the answer once there is one. */
export function thisInstance(env: NodeJS.ProcessEnv): () => Promise<Ec2Instance> {
  return keptOnce(() => identify(env));
}

async function identify(env: NodeJS.ProcessEnv): Promise<Ec2Instance> {
  const metadata = (path: string): Promise<string> => readMetadata(env, path);
  const [id, zone, region, address] = await Promise.all([
    metadata('instance-id'),
    metadata('placement/availability-zone'),
    metadata('placement/region'),
    // kOps' daemons prefer IPv6, and look for each other there.
    metadata('ipv6').catch((error: unknown) => {
      if (hasCode(error, 'not-found')) return metadata('local-ipv4');
      throw error;
    }),
  ]);
  if (!isIP(address)) throw new ManagerError('failed', 'the instance metadata service gave no IP address');
  const ec2 = withAttemptsTold('ec2', new EC2Client(clientSettings(env, 'EC2', region)));
  return { id, zone, address, metadata, ec2 };
}

/** The address that the daemon on each of these instances chooses for itself. */
export async function addressesOf(
  { ec2 }: Ec2Instance,
  holders: { instanceId: string; interfaceId: string | undefined }[],
  signal: AbortSignal,
): Promise<(string | undefined)[]> {
  // By filter, because one unknown id in `InstanceIds` would fail the whole call.
  const Filters = [{ Name: 'instance-id', Values: holders.map(({ instanceId }) => instanceId) }];
  const pages = await everyPage('ec2:DescribeInstances', (NextToken) =>
    ec2.send(new DescribeInstancesCommand({ Filters, MaxResults: 500, NextToken }), { abortSignal: signal }),
  );
  const instances = pages.flatMap((page) => page.Reservations ?? []).flatMap((each) => each.Instances ?? []);
  return holders.map(({ instanceId, interfaceId }) => {
    const instance = instances.find(({ InstanceId }) => InstanceId === instanceId);
    const interfaces = instance?.NetworkInterfaces ?? [];
    if (interfaceId)
      return interfaces.find((each) => each.NetworkInterfaceId === interfaceId)?.PrivateIpAddress;
    const primary = interfaces.find((each) => each.Attachment?.DeviceIndex === 0);
    return instance?.Ipv6Address || primary?.Ipv6Addresses?.[0]?.Ipv6Address || instance?.PrivateIpAddress;
  });
}
