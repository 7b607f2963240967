// An AWS account for one test: moto behind the strict layer, and instances that can have real disks and networks.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { Disk } from './disk.js';
import { Front, serve } from './front.js';
import { Machine, type Presentation, Switch } from './machine.js';
import { serveMetadata } from './metadata.js';
import { askMoto, ec2, field, REGION } from './moto.js';
import { type NetworkInterface, StrictEc2, type Volume } from './strict-ec2.js';
import { claimSubnet } from '../parts/subnet.js';

export const NAME_TAG = 'k8s.io/etcd/main';
const CLUSTER_TAGS = { 'k8s.io/role/control-plane': '1', 'kubernetes.io/cluster/test': 'owned' };
/** The daemon's options that choose the bed's volumes, as kOps gives them. */
export const SELECTOR = {
  clusterName: 'etcd',
  volumeNameTag: NAME_TAG,
  volumeTags: [NAME_TAG, ...Object.entries(CLUSTER_TAGS).map((tag) => tag.join('='))],
};

export interface BedInstance {
  id: string;
  address: string;
  /** Points the SDK at this bed and nowhere else. */
  env: Record<string, string>;
  metadata: Record<string, string | undefined>;
  machine?: Machine;
  /** How a volume appears once attached. With `never`, the test presents it itself. */
  presents: Presentation | 'never';
}

export class AwsBed {
  readonly dir = mkdtempSync(path.join(tmpdir(), 'aws-bed-'));
  readonly ec2 = new StrictEc2();
  readonly front = new Front(this.ec2);
  readonly disks = new Map<string, Disk>();
  readonly #instances = new Map<string, BedInstance>();
  readonly #cleanUps: (() => unknown)[] = [() => rmSync(this.dir, { recursive: true })];
  #prefix = '198.18.0';
  #hosts = 10;
  #network: Switch | undefined;
  #url = '';
  #subnetId = '';
  /** Where servers that instances need must listen. */
  address = '127.0.0.1';

  /** With `machines`, which needs root, instances are namespaces and volumes are loop devices. */
  static async start({ machines = false } = {}): Promise<AwsBed> {
    const bed = new AwsBed();
    await bed.#start(machines);
    return bed;
  }

  async #start(machines: boolean): Promise<void> {
    if (machines) this.#prefix = await claimSubnet();
    const CidrBlock = `${this.#prefix}.0/24`;
    const VpcId = field(await ec2('CreateVpc', { CidrBlock }), 'vpcId');
    this.#subnetId = field(await ec2('CreateSubnet', { VpcId, CidrBlock }), 'subnetId');
    if (machines) {
      this.address = `${this.#prefix}.1`;
      this.#network = await Switch.start(this.address);
      this.onClose(this.#network.close);
    }
    const server = await serve(this.address, this.front.listener);
    this.onClose(server.close);
    this.#url = server.url;
    this.ec2.onVolumeAttached = async ({ id, holder }) => {
      const { machine, presents } = this.#instances.get(holder.instanceId);
      if (presents !== 'never') await machine?.present(this.disks.get(id), id, presents, holder.device);
    };
    this.ec2.onInterfaceAttached = async ({ id, mac, address, holder }) => {
      const { machine, metadata } = this.#instances.get(holder.instanceId);
      const facts = { 'interface-id': id, 'local-ipv4s': address, 'device-number': holder.index };
      for (const [name, value] of Object.entries({ ...facts, 'subnet-ipv4-cidr-block': CidrBlock }))
        metadata[`network/interfaces/macs/${mac}/${name}`] = value;
      metadata['network/interfaces/macs/'] += `\n${mac}/`;
      await this.#network?.plug(machine.pid, `eth${holder.index}`, mac);
    };
  }

  /** `nameTag` is such as `a/a,b,c`. A tag set to undefined is left off. */
  async volume(
    nameTag: string,
    { zone = 'a', tags = {}, sizeMib = 32, multiAttach = false } = {},
  ): Promise<Volume> {
    const all = Object.entries({ [NAME_TAG]: nameTag, ...CLUSTER_TAGS, ...tags }).filter(
      ([, value]) => value,
    );
    const reply = await ec2('CreateVolume', {
      AvailabilityZone: REGION + zone,
      Size: '1',
      ...(multiAttach && { MultiAttachEnabled: 'true', VolumeType: 'io2', Iops: '100' }),
      'TagSpecification.1.ResourceType': 'volume',
      ...Object.fromEntries(
        all.flatMap(([key, value], index) => [
          [`TagSpecification.1.Tag.${index + 1}.Key`, key],
          [`TagSpecification.1.Tag.${index + 1}.Value`, value],
        ]),
      ),
    });
    const volume = { id: field(reply, 'volumeId'), zone: REGION + zone, tags: Object.fromEntries(all) };
    this.ec2.volumes.set(volume.id, volume);
    if (this.#network) {
      const disk = new Disk(path.join(this.dir, volume.id), sizeMib);
      this.disks.set(volume.id, disk);
      this.onClose(() => disk.close());
    }
    return volume;
  }

  async launch({ zone = 'a', ipv6 = undefined, presents = 'nvme' } = {}): Promise<BedInstance> {
    const address = `${this.#prefix}.${++this.#hosts}`;
    const reply = await ec2('RunInstances', {
      ...{ ImageId: 'ami-12345678', MinCount: '1', MaxCount: '1' },
      ...{ SubnetId: this.#subnetId, PrivateIpAddress: address },
    });
    const [id, mac] = [field(reply, 'instanceId'), this.#lastMac()];
    this.ec2.instances.set(id, { zone: REGION + zone, ipv6 });
    const metadata = {
      'instance-id': id,
      'placement/region': REGION,
      'placement/availability-zone': REGION + zone,
      'local-ipv4': address,
      ipv6,
      mac,
      'network/interfaces/macs/': `${mac}/`,
      [`network/interfaces/macs/${mac}/interface-id`]: field(reply, 'networkInterfaceId'),
    };
    const service = await serveMetadata(this.address, metadata);
    this.onClose(service.close);
    const machine = this.#network && (await Machine.boot(this.#network, address));
    this.onClose(() => machine?.destroy());
    const env = {
      PATH: process.env.PATH,
      AWS_ENDPOINT_URL: this.#url,
      AWS_EC2_METADATA_SERVICE_ENDPOINT: service.url,
      AWS_REGION: REGION,
      AWS_ACCESS_KEY_ID: id,
      AWS_SECRET_ACCESS_KEY: 'testing',
    };
    const instance = { id, address, env, metadata, machine, presents };
    this.#instances.set(id, instance);
    return instance;
  }

  /** Ends an instance, and then lets go of its volumes and interfaces as EC2 does. */
  async terminate({ id, machine }: BedInstance): Promise<void> {
    await machine?.destroy();
    for (const volume of this.ec2.volumes.values()) {
      if (volume.holder?.instanceId !== id) continue;
      await ec2('DetachVolume', { VolumeId: volume.id, InstanceId: id, Device: volume.holder.device });
      volume.holder = undefined;
    }
    for (const held of this.ec2.interfaces.values()) {
      if (held.holder?.instanceId !== id) continue;
      const listing = await ec2('DescribeNetworkInterfaces', { 'NetworkInterfaceId.1': held.id });
      await ec2('DetachNetworkInterface', { AttachmentId: field(listing, 'attachmentId') });
      held.holder = undefined;
    }
    await ec2('TerminateInstances', { 'InstanceId.1': id });
  }

  async networkInterface(): Promise<NetworkInterface> {
    const address = `${this.#prefix}.${++this.#hosts}`;
    const reply = await ec2('CreateNetworkInterface', {
      SubnetId: this.#subnetId,
      PrivateIpAddress: address,
    });
    const made = { id: field(reply, 'networkInterfaceId'), mac: this.#lastMac(), address };
    this.ec2.interfaces.set(made.id, made);
    return made;
  }

  #lastMac(): string {
    return `02:00:00:00:00:${this.#hosts.toString(16).padStart(2, '0')}`;
  }

  /** Makes a hosted zone. `records` lists its addresses, as `name type value`. */
  async hostedZone(name: string) {
    const request = `<CreateHostedZoneRequest xmlns="https://route53.amazonaws.com/doc/2013-04-01/"><Name>${name}</Name><CallerReference>${this.dir}</CallerReference></CreateHostedZoneRequest>`;
    const { body } = await askMoto('route53', 'POST', '/2013-04-01/hostedzone', request);
    const id = field(body, 'Id').replace('/hostedzone/', '');
    const records = async () =>
      (await askMoto('route53', 'GET', `/2013-04-01/hostedzone/${id}/rrset`)).body
        .split('<ResourceRecordSet>')
        .filter((set) => /^A+$/.test(field(set, 'Type')))
        .map((set) => ['Name', 'Type', 'Value'].map((part) => field(set, part)).join(' '));
    return { id, records };
  }

  onClose(cleanUp: () => unknown): void {
    this.#cleanUps.push(cleanUp);
  }

  async close(): Promise<void> {
    for (const cleanUp of this.#cleanUps.splice(0).reverse()) await cleanUp();
  }
}
