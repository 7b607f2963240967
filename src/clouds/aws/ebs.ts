import { AttachVolumeCommand, DescribeVolumesCommand, type Filter, type Volume } from '@aws-sdk/client-ec2';
import { ManagerError, messageOf, refused } from '../../runtime/errors.js';
import type { CloudDisk } from '../../volumes/cloud.js';
import { awsCode, call, everyPage } from './calls.js';
import type { Ec2Instance } from './instance.js';

/** An instance's tags are often copied to its root volume. */
const ROOT_DEVICE = /^(\/dev\/)?(sda1?|xvda)$/;
/** kOps' names first, in its order. The daemons on a host share them by trying each in turn. */
const DEVICE_NAMES = [...'uvxyzwtsrq'].map((letter) => `/dev/xvd${letter}`);
/** The winner may be another instance, or our own call whose reply was lost. */
const LOST_RACE = /^(VolumeInUse|IncorrectState|InvalidVolume\.NotFound)$/;

export async function listVolumes(
  { ec2 }: Ec2Instance,
  tags: string[],
  signal: AbortSignal,
): Promise<CloudDisk[]> {
  const Filters = tags.map(tagFilter);
  const pages = await everyPage('ec2:DescribeVolumes', (NextToken) =>
    ec2.send(new DescribeVolumesCommand({ Filters, MaxResults: 500, NextToken }), { abortSignal: signal }),
  );
  return pages
    .flatMap((page) => page.Volumes ?? [])
    .map(toDisk)
    .filter(({ state }) => state !== 'deleting' && state !== 'deleted')
    .filter(({ attachments }) => !attachments.some(({ deviceName }) => ROOT_DEVICE.test(deviceName)));
}

export async function attachVolume(
  { ec2, id }: Ec2Instance,
  VolumeId: string,
  signal: AbortSignal,
): Promise<void> {
  for (const Device of DEVICE_NAMES) {
    try {
      const command = new AttachVolumeCommand({ VolumeId, InstanceId: id, Device });
      await call('ec2:AttachVolume', ec2.send(command, { abortSignal: signal }));
      return;
    } catch (cause) {
      if (LOST_RACE.test(awsCode(cause) ?? ''))
        throw new ManagerError('conflict', messageOf(cause), { cause });
      if (awsCode(cause) !== 'InvalidParameterValue' || !/already in use/i.test(messageOf(cause)))
        throw cause;
    }
  }
  throw refused(`the device names ${DEVICE_NAMES.join(', ')} are all in use`);
}

function tagFilter(tag: string): Filter {
  // EC2 reads * and ? in a filter's value as wildcards.
  const literal = (text: string): string[] => [text.replace(/[*?\\]/g, '\\$&')];
  const split = tag.indexOf('=');
  if (split < 0) return { Name: 'tag-key', Values: literal(tag) };
  return { Name: `tag:${tag.slice(0, split)}`, Values: literal(tag.slice(split + 1)) };
}

function toDisk({ VolumeId: volumeId = '', Tags = [], Attachments = [], ...volume }: Volume): CloudDisk {
  return {
    volumeId,
    tags: Object.fromEntries(Tags.map(({ Key = '', Value = '' }) => [Key, Value])),
    zone: volume.AvailabilityZone ?? '',
    state: volume.State ?? '',
    unfit: volume.MultiAttachEnabled
      ? `${volumeId} has Multi-Attach enabled, so two hosts could mount it; disable that`
      : undefined,
    attachments: Attachments.filter(({ State }) => State !== 'detached').map(
      ({ InstanceId = '', Device = '', State = '' }) => ({
        instanceId: InstanceId,
        deviceName: Device,
        state: State,
      }),
    ),
  };
}
