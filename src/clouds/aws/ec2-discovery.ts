import { DescribeInstancesCommand, type EC2Client, type Instance as Ec2Instance } from '@aws-sdk/client-ec2';
import { explain } from '../../runtime/errors.js';
import { backoffMs } from '../../runtime/random.js';
import { Serial } from '../../runtime/serial.js';
import { everyPage } from './calls.js';
import type { Instance } from './instance.js';
import { listVolumes, rivalry, type Selector } from './tagged-volumes.js';
import type { Runtime } from '../../volumes/keep-trying.js';
import { isMemberName } from '../../volumes/member-name.js';
import type { Problems } from '../../volumes/problems.js';
import { interfaceIdOf } from './address-tags.js';
import type { Discovery, PeerAddress } from '../../network/discovery.js';

interface Holder {
  name: string;
  instanceId: string;
  interfaceId: string | undefined;
}

const RETRY = { firstMs: 2000, maxMs: 60_000 };
/** An instance keeps its address, so while the same ones hold the volumes they are seldom looked up. */
const ADDRESS_LIFE_MS = 10 * 60_000;

/** A member is wherever its volume is attached. */
export class Ec2Discovery implements Discovery {
  readonly #calls = new Serial();
  #known: { holders: string; peers: PeerAddress[]; untilMs: number } | undefined;
  #failure: { error: unknown; count: number; untilMs: number } | undefined;

  constructor(
    private readonly parts: {
      selector: Selector;
      port: number;
      instance: () => Promise<Instance>;
      runtime: Runtime;
      problems: Problems;
    },
  ) {}

  /** After a failure it repeats the error for a growing while without calling EC2, however often it is asked. */
  discover(signal: AbortSignal): Promise<PeerAddress[]> {
    const { runtime, problems } = this.parts;
    return this.#calls.run(async () => {
      if (this.#failure && runtime.clock.monotonicMs() < this.#failure.untilMs) throw this.#failure.error;
      try {
        const peers = await this.#lookUp(signal);
        this.#failure = undefined;
        problems.clear('discovery');
        return peers;
      } catch (error) {
        signal.throwIfAborted();
        const count = (this.#failure?.count ?? 0) + 1;
        const untilMs = runtime.clock.monotonicMs() + backoffMs(count, RETRY, runtime.random);
        this.#failure = { error, count, untilMs };
        problems.raiseQuietly('discovery', `going on with the last known peers: ${explain(error)}`);
        throw error;
      }
    });
  }

  async #lookUp(signal: AbortSignal): Promise<PeerAddress[]> {
    const { selector, port, runtime, problems } = this.parts;
    const { ec2 } = await this.parts.instance();
    const volumes = await listVolumes(ec2, selector, signal);
    const clash = volumes.map((volume) => rivalry(volume, volumes)).find(Boolean);
    if (clash) problems.raise('rivals', clash);
    else problems.clear('rivals');

    const holders = volumes
      .filter(({ name }) => isMemberName(name))
      .flatMap(({ name, tags, attachments }) =>
        attachments
          .filter(({ state }) => state !== 'detaching')
          .map(({ instanceId }): Holder => ({ name, instanceId, interfaceId: interfaceIdOf(tags) })),
      );
    if (holders.length === 0) return [];
    const key = JSON.stringify(holders);
    const nowMs = runtime.clock.monotonicMs();
    if (this.#known?.holders === key && nowMs < this.#known.untilMs) return this.#known.peers;

    const instances = await describeInstances(ec2, holders, signal);
    const peers = holders.flatMap(({ name, instanceId, interfaceId }) => {
      const instance = instances.find(({ InstanceId }) => InstanceId === instanceId);
      const host = instance && addressOf(instance, interfaceId);
      return host ? [{ name, host, port }] : [];
    });
    if (peers.length === holders.length)
      this.#known = { holders: key, peers, untilMs: nowMs + ADDRESS_LIFE_MS };
    return peers;
  }
}

async function describeInstances(
  ec2: EC2Client,
  holders: Holder[],
  signal: AbortSignal,
): Promise<Ec2Instance[]> {
  // By filter, because one unknown id in `InstanceIds` would fail the whole call.
  const Filters = [{ Name: 'instance-id', Values: holders.map(({ instanceId }) => instanceId) }];
  const pages = await everyPage('ec2:DescribeInstances', (NextToken) =>
    ec2.send(new DescribeInstancesCommand({ Filters, MaxResults: 500, NextToken }), { abortSignal: signal }),
  );
  return pages
    .flatMap((page) => page.Reservations ?? [])
    .flatMap((reservation) => reservation.Instances ?? []);
}

/** The address that the daemon on this instance chooses for itself. */
function addressOf(instance: Ec2Instance, interfaceId: string | undefined): string | undefined {
  const interfaces = instance.NetworkInterfaces ?? [];
  if (interfaceId)
    return interfaces.find((each) => each.NetworkInterfaceId === interfaceId)?.PrivateIpAddress;
  const primary = interfaces.find((each) => each.Attachment?.DeviceIndex === 0);
  return instance.Ipv6Address || primary?.Ipv6Addresses?.[0]?.Ipv6Address || instance.PrivateIpAddress;
}
