import {
  AssociateAddressCommand,
  AttachNetworkInterfaceCommand,
  DescribeNetworkInterfacesCommand,
  type NetworkInterface,
} from '@aws-sdk/client-ec2';
import { ManagerError, messageOf, refused } from '../../runtime/errors.js';
import { call } from './calls.js';
import type { Ec2Instance } from './instance.js';
import type { HostSystem } from '../../volumes/host-system.js';
import { configureLink, type Link } from './link.js';

const LAST_DEVICE_INDEX = 15;
const MACS = 'network/interfaces/macs/';

type Tags = Record<string, string>;

/** The network interface that goes wherever this volume goes. */
export const interfaceIdOf = (tags: Tags): string | undefined => readTag(tags, 'network-interface-id');
/** The Elastic IP that does. */
export const allocationIdOf = (tags: Tags): string | undefined => readTag(tags, 'eip-allocation-id');

function readTag(tags: Tags, key: string): string | undefined {
  return (tags[`etcd-manager/${key}`] ?? tags[`kube-aws:etcd:${key}`])?.trim() || undefined;
}

/** One attempt to attach an interface and bring its address up. It never takes one from another instance. */
export async function claimInterface(
  instance: Ec2Instance,
  host: HostSystem,
  id: string,
  signal: AbortSignal,
): Promise<string> {
  const link = (await alreadyHere(instance, id)) ?? (await attachInterface(instance, id, signal));
  if (link.deviceIndex > 0) {
    const subnet = await instance.metadata(`${MACS}${link.mac}/subnet-ipv4-cidr-block`);
    await configureLink(host, link, subnet);
  }
  return link.address;
}

/** The metadata service knows this instance's interfaces, so a member that has its own needs no EC2. */
async function alreadyHere(instance: Ec2Instance, id: string): Promise<Link | undefined> {
  for (const mac of (await instance.metadata(MACS)).match(/[\da-f:]{17}/g) ?? []) {
    const read = (name: string): Promise<string> => instance.metadata(`${MACS}${mac}/${name}`);
    if ((await read('interface-id')) !== id) continue;
    // The primary address comes first.
    const [address = ''] = (await read('local-ipv4s')).split('\n');
    return { mac, address, deviceIndex: Number(await read('device-number')) };
  }
  return undefined;
}

async function attachInterface(instance: Ec2Instance, id: string, signal: AbortSignal): Promise<Link> {
  let found = await describeInterface(instance, id, signal);
  if (found.Status === 'available') {
    await attachAtFreeIndex(instance, id, signal);
    found = await describeInterface(instance, id, signal);
  }
  const { Attachment: attachment, PrivateIpAddress: address, MacAddress: mac = '' } = found;
  if (attachment?.InstanceId && attachment.InstanceId !== instance.id) {
    throw new ManagerError('unavailable', `the network interface ${id} is held by ${attachment.InstanceId}`, {
      hint: 'it is taken over once that instance has terminated; none is detached by force',
    });
  }
  if (attachment?.Status !== 'attached') {
    throw new ManagerError(
      'unavailable',
      `the network interface ${id} is ${attachment?.Status ?? found.Status}`,
    );
  }
  if (!address) throw refused(`the network interface ${id} has no IPv4 address`);
  return { mac, address, deviceIndex: attachment.DeviceIndex ?? 0 };
}

/** Whoever holds the volume is the member, so the address is taken from any earlier holder. Repeating it is harmless. */
export async function associateAddress(
  instance: Ec2Instance,
  { allocationId, interfaceId }: { allocationId: string; interfaceId: string | undefined },
  signal: AbortSignal,
): Promise<void> {
  // EC2 refuses an instance id once the instance has two interfaces.
  const NetworkInterfaceId =
    interfaceId ?? (await instance.metadata(`${MACS}${await instance.metadata('mac')}/interface-id`));
  const command = new AssociateAddressCommand({
    AllocationId: allocationId,
    NetworkInterfaceId,
    AllowReassociation: true,
  });
  await call('ec2:AssociateAddress', instance.ec2.send(command, { abortSignal: signal }));
}

async function describeInterface(
  instance: Ec2Instance,
  id: string,
  signal: AbortSignal,
): Promise<NetworkInterface> {
  const command = new DescribeNetworkInterfacesCommand({ NetworkInterfaceIds: [id] });
  const reply = await call(
    'ec2:DescribeNetworkInterfaces',
    instance.ec2.send(command, { abortSignal: signal }),
  );
  const [found] = reply.NetworkInterfaces ?? [];
  if (found) return found;
  throw new ManagerError('not-found', `there is no network interface ${id}`, {
    hint: "correct the volume's tag",
  });
}

async function attachAtFreeIndex(
  instance: Ec2Instance,
  NetworkInterfaceId: string,
  signal: AbortSignal,
): Promise<void> {
  for (let DeviceIndex = 1; ; DeviceIndex++) {
    try {
      const command = new AttachNetworkInterfaceCommand({
        NetworkInterfaceId,
        InstanceId: instance.id,
        DeviceIndex,
      });
      await call('ec2:AttachNetworkInterface', instance.ec2.send(command, { abortSignal: signal }));
      return;
    } catch (error) {
      if (DeviceIndex === LAST_DEVICE_INDEX || !/already has an interface attached/.test(messageOf(error)))
        throw error;
    }
  }
}
