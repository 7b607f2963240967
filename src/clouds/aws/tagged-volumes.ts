import { DescribeVolumesCommand, type EC2Client, type Filter, type Volume } from '@aws-sdk/client-ec2';
import { checkMemberName } from '../../volumes/member-name.js';
import { everyPage } from './calls.js';

/** Which volumes are the cluster's, and how they name its members. */
export interface Selector {
  clusterName: string;
  volumeTags: string[];
  volumeNameTag?: string | undefined;
}

export interface TaggedVolume {
  volumeId: string;
  /** The member's name, unchecked. */
  name: string;
  zone: string;
  state: string;
  multiAttach: boolean;
  tags: Record<string, string>;
  attachments: { instanceId: string; deviceName: string; state: string }[];
}

/** An instance's tags are often copied to its root volume. */
const ROOT_DEVICE = /^(\/dev\/)?(sda1?|xvda)$/;

/** The cluster's volumes in every zone, in the order of their names. */
export async function listVolumes(
  ec2: EC2Client,
  selector: Selector,
  signal: AbortSignal,
): Promise<TaggedVolume[]> {
  const Filters = selector.volumeTags.map(tagFilter);
  const pages = await everyPage('ec2:DescribeVolumes', (NextToken) =>
    ec2.send(new DescribeVolumesCommand({ Filters, MaxResults: 500, NextToken }), { abortSignal: signal }),
  );
  const byId = new Map(
    pages.flatMap((page) => page.Volumes ?? []).map((volume) => [volume.VolumeId, volume]),
  );
  return [...byId.values()]
    .map((volume) => readVolume(volume, selector))
    .filter(({ state }) => state !== 'deleting' && state !== 'deleted')
    .filter(({ attachments }) => !attachments.some(({ deviceName }) => ROOT_DEVICE.test(deviceName)))
    .sort((a, b) => a.name.localeCompare(b.name, 'en') || a.volumeId.localeCompare(b.volumeId, 'en'));
}

/** The name tag reads `a/a,b,c`: this member, then all of them. */
export function namesOf(
  { volumeId, tags }: Pick<TaggedVolume, 'volumeId' | 'tags'>,
  selector: Selector,
): { name: string; expectedNames: string[] | undefined } {
  const checked = (name: string): string =>
    checkMemberName(name, `the tag ${selector.volumeNameTag} of ${volumeId}`);
  const { name, everyone } = readNameTag(volumeId, tags, selector);
  return { name: checked(name), expectedNames: everyone.length > 0 ? everyone.map(checked) : undefined };
}

/** Says so if another volume gives the same name, as one made from a snapshot with its tags does. */
export function rivalry(volume: TaggedVolume, all: TaggedVolume[]): string | undefined {
  const ids = all.filter(({ name }) => name === volume.name).map(({ volumeId }) => volumeId);
  if (ids.length < 2) return undefined;
  return `${ids.join(' and ')} each claim to be ${volume.name}; take the tags off all but the one with its data`;
}

function readNameTag(
  volumeId: string,
  tags: Record<string, string>,
  { clusterName, volumeNameTag }: Selector,
): { name: string; everyone: string[] } {
  const [own, list = ''] = (tags[volumeNameTag ?? ''] ?? '').split('/').map((part) => part.trim());
  const members = list.split(',').map((member) => member.trim());
  return {
    name: own ? `${clusterName}-${own}` : volumeId,
    everyone: members.filter(Boolean).map((member) => `${clusterName}-${member}`),
  };
}

function tagFilter(tag: string): Filter {
  // EC2 reads * and ? in a filter's value as wildcards.
  const literal = (text: string): string[] => [text.replace(/[*?\\]/g, '\\$&')];
  const split = tag.indexOf('=');
  if (split < 0) return { Name: 'tag-key', Values: literal(tag) };
  return { Name: `tag:${tag.slice(0, split)}`, Values: literal(tag.slice(split + 1)) };
}

function readVolume(volume: Volume, selector: Selector): TaggedVolume {
  const volumeId = volume.VolumeId ?? '';
  const tags = Object.fromEntries((volume.Tags ?? []).map(({ Key = '', Value = '' }) => [Key, Value]));
  return {
    volumeId,
    name: readNameTag(volumeId, tags, selector).name,
    zone: volume.AvailabilityZone ?? '',
    state: volume.State ?? '',
    multiAttach: volume.MultiAttachEnabled ?? false,
    tags,
    attachments: (volume.Attachments ?? [])
      .filter(({ State }) => State !== 'detached')
      .map((each) => ({
        instanceId: each.InstanceId ?? '',
        deviceName: each.Device ?? '',
        state: each.State ?? '',
      })),
  };
}
