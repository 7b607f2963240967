// The rules of EC2 that moto does not keep: exclusive attachment, zones, device names, filters and pages.
import { askMoto, ec2, field, items, type Reply } from './moto.js';

export interface Volume {
  id: string;
  zone: string;
  tags: Record<string, string>;
  holder?: { instanceId: string; device: string; state: 'attaching' | 'attached' | 'detaching' };
  /** Listings go on showing it as available, as eventual consistency allows. */
  staleListings?: number;
}

export interface NetworkInterface {
  id: string;
  mac: string;
  address: string;
  holder?: { instanceId: string; index: string };
}

export function ec2Error(code: string, message: string, status = 400): Reply {
  const error = `<Error><Code>${code}</Code><Message>${message}</Message></Error>`;
  return { status, body: `<Response><Errors>${error}</Errors><RequestID>0</RequestID></Response>` };
}

export class StrictEc2 {
  readonly volumes = new Map<string, Volume>();
  readonly interfaces = new Map<string, NetworkInterface>();
  readonly instances = new Map<string, { zone: string; ipv6?: string }>();
  /** With a size, listings come in pages of at most that, after an empty one, and in reverse order. */
  pageSize: number | undefined;
  /** What a new attachment's state is until the test changes it. */
  attachesAs: 'attaching' | 'attached' = 'attached';
  onVolumeAttached: (volume: Volume) => Promise<unknown> = async () => {};
  onInterfaceAttached: (attached: NetworkInterface) => Promise<unknown> = async () => {};

  async answer(form: URLSearchParams): Promise<Reply> {
    const unpaged = new URLSearchParams([...form].filter(([key]) => !/^(NextToken|MaxResults)$/.test(key)));
    const forward = () => askMoto('ec2', 'POST', '/', unpaged.toString());
    switch (form.get('Action')) {
      case 'DescribeVolumes':
        return this.#describeVolumes(form);
      case 'DescribeInstances':
        return this.#describeInstances(form, await forward());
      case 'AttachVolume':
        return this.attachVolume(form.get('VolumeId'), form.get('InstanceId'), form.get('Device'));
      case 'AttachNetworkInterface':
        return this.attachInterface(
          form.get('NetworkInterfaceId'),
          form.get('InstanceId'),
          form.get('DeviceIndex'),
        );
      case 'DescribeNetworkInterfaces': {
        // moto's own MAC addresses are malformed.
        const { status, body } = await forward();
        const mac = this.interfaces.get(field(body, 'networkInterfaceId'))?.mac;
        return { status, body: body.replace(/<macAddress>[^<]*/, `<macAddress>${mac}`) };
      }
      default:
        return forward();
    }
  }

  async attachVolume(VolumeId, InstanceId, Device): Promise<Reply> {
    const volume = this.volumes.get(VolumeId);
    if (!volume) return ec2Error('InvalidVolume.NotFound', `The volume '${VolumeId}' does not exist.`);
    if (volume.zone !== this.instances.get(InstanceId).zone) {
      return ec2Error(
        'InvalidVolume.ZoneMismatch',
        `The volume '${VolumeId}' is not in the same availability zone`,
      );
    }
    if (volume.holder) return ec2Error('VolumeInUse', `${VolumeId} is already attached to an instance`);
    if (
      [...this.volumes.values()].some(
        ({ holder }) => holder?.instanceId === InstanceId && holder.device === Device,
      )
    ) {
      const message = `Invalid value '${Device}' for unixDevice. Attachment point ${Device} is already in use`;
      return ec2Error('InvalidParameterValue', message);
    }
    volume.holder = { instanceId: InstanceId, device: Device, state: this.attachesAs };
    const body = await ec2('AttachVolume', { VolumeId, InstanceId, Device });
    await this.onVolumeAttached(volume);
    return { status: 200, body };
  }

  async attachInterface(NetworkInterfaceId, InstanceId, DeviceIndex): Promise<Reply> {
    const found = this.interfaces.get(NetworkInterfaceId);
    if (found.holder) {
      return ec2Error('InvalidNetworkInterface.InUse', `Interface: [${NetworkInterfaceId}] in use.`);
    }
    const others = [...this.interfaces.values()];
    if (others.some(({ holder }) => holder?.instanceId === InstanceId && holder.index === DeviceIndex)) {
      const message = `Instance '${InstanceId}' already has an interface attached at device index '${DeviceIndex}'.`;
      return ec2Error('InvalidParameterValue', message);
    }
    found.holder = { instanceId: InstanceId, index: DeviceIndex };
    const body = await ec2('AttachNetworkInterface', { NetworkInterfaceId, InstanceId, DeviceIndex });
    await this.onInterfaceAttached(found);
    return { status: 200, body };
  }

  async #describeVolumes(form: URLSearchParams): Promise<Reply> {
    if (form.has('MaxResults') && form.has('VolumeId.1')) {
      return ec2Error(
        'InvalidParameterCombination',
        'The parameter volumeSet cannot be used with maxResults',
      );
    }
    const filters = [];
    for (let n = 1; form.has(`Filter.${n}.Name`); n++) {
      const values = [...form]
        .filter(([key]) => key.startsWith(`Filter.${n}.Value.`))
        .map(([, value]) => value);
      filters.push({ name: form.get(`Filter.${n}.Name`), patterns: values.map(wildcard) });
    }
    const unknown = filters.find(({ name }) => !/^(tag:.+|tag-key|availability-zone)$/.test(name));
    if (unknown) return ec2Error('InvalidParameterValue', `The filter '${unknown.name}' is invalid`);
    const matches = (volume: Volume) =>
      filters.every(({ name, patterns }) => {
        const texts = { 'tag-key': Object.keys(volume.tags), 'availability-zone': [volume.zone] }[name] ?? [
          volume.tags[name.slice('tag:'.length)],
        ];
        return texts.some((text) => text !== undefined && patterns.some((pattern) => pattern.test(text)));
      });
    const ids = [...this.volumes.values()].filter(matches).map(({ id }) => id);
    const asked = Object.fromEntries(ids.map((id, index) => [`VolumeId.${index + 1}`, id]));
    const listed = ids.length > 0 ? items(await ec2('DescribeVolumes', asked)) : [];
    return this.#page(
      form,
      'volumeSet',
      listed.map((item) => this.#withState(item)),
    );
  }

  #withState(item: string): string {
    const volume = this.volumes.get(field(item, 'volumeId'));
    const holder = volume.holder && !(volume.staleListings-- > 0) ? volume.holder : undefined;
    const attachment = holder
      ? `<item><instanceId>${holder.instanceId}</instanceId><device>${holder.device}</device><status>${holder.state}</status></item>`
      : '';
    return item
      .replace(/<status>[^<]*/, `<status>${holder ? 'in-use' : 'available'}`)
      .replace(/<attachmentSet>.*<\/attachmentSet>/s, `<attachmentSet>${attachment}</attachmentSet>`);
  }

  #describeInstances(form: URLSearchParams, reply: Reply): Reply {
    if (reply.status !== 200) return reply;
    const reservations = items(reply.body).map((item) =>
      item.replace(/<instanceId>([^<]*)<\/instanceId>/, (element, id) => {
        const ipv6 = this.instances.get(id)?.ipv6;
        return ipv6 ? `${element}<ipv6Address>${ipv6}</ipv6Address>` : element;
      }),
    );
    return this.#page(form, 'reservationSet', reservations);
  }

  #page(form: URLSearchParams, set: string, all: string[]): Reply {
    const size = Math.min(this.pageSize ?? Infinity, Number(form.get('MaxResults') ?? Infinity));
    const from = Number(form.get('NextToken')?.replace('page-', '') ?? 0);
    const to = this.pageSize && !form.has('NextToken') ? 0 : from + size;
    const page = (this.pageSize ? all.toReversed() : all).slice(from, to).join('');
    const next = to < all.length ? `<nextToken>page-${to}</nextToken>` : '';
    const root = `${form.get('Action')}Response`;
    return { status: 200, body: `<${root}><${set}>${page}</${set}>${next}</${root}>` };
  }
}

function wildcard(value: string): RegExp {
  const source = value.replace(
    /\\?./gs,
    (part) => ({ '*': '.*', '?': '.?' })[part] ?? part.at(-1).replace(/\W/, '\\$&'),
  );
  return new RegExp(`^${source}$`, 's');
}
