// An account in one of the clouds that have no emulator. What they share is here, and each one's API in its own file.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { Disk } from '../aws-bed/disk.js';
import { Machine, Switch } from '../aws-bed/machine.js';
import { claimSubnet } from '../parts/subnet.js';
import { type Answer, type Asked, serveFake } from './http.js';

export interface Volume {
  number: number;
  /** Such as `a`. */
  member: string;
  /** `main` or `events`. */
  role: string;
  /** The Kubernetes cluster's name. */
  cluster: string;
  /** `a`, `b` or `c`; each fake has its own names for them. */
  zone: string;
  loop?: Disk;
  holder?: Host;
  /** A device name or a LUN. */
  slot?: string;
  /** Laid over what the API says of it. */
  fields?: object;
}

export interface Host {
  number: number;
  zone: string;
  /** The member that its instance group is for. */
  member: string;
  address: string;
  machine?: Machine;
  /** Points the daemon and the credential libraries at this bed and nowhere else. */
  env: Record<string, string>;
  /** Rises with each change of its disks. */
  version: number;
  /** Comes before the fake's own answer. */
  metadataFault?: (asked: Asked) => Answer | undefined;
  metadataCalls: Asked[];
}

export interface Operation {
  number: number;
  volume: Volume;
  host: Host;
  state: 'running' | 'done' | 'lost';
  /** On Azure, for as long as the VM's model has the disk because of it. */
  lun?: string;
}

export interface Fake {
  provider: string;
  /** As kOps gives them to the daemon of this role, on a host for this member. */
  selector(role: string, member: string): { volumeTags: string[]; volumeNameTag: string };
  env(urls: { api: string; metadata: string }, token: string): Record<string, string>;
  metadata(bed: CloudBed, host: Host, asked: Asked): Answer;
  api(bed: CloudBed, asked: Asked): Answer;
  unauthorized: Answer;
  throttled(waitSeconds: number): Answer;
  /** Where udev puts it. */
  link(volume: Volume): string;
}

const ATTACH_MS = 100;

export class CloudBed {
  readonly dir = mkdtempSync(path.join(tmpdir(), 'cloud-bed-'));
  readonly volumes: Volume[] = [];
  readonly hosts: Host[] = [];
  readonly operations: Operation[] = [];
  readonly #cleanUps: (() => unknown)[] = [() => rmSync(this.dir, { recursive: true })];
  #prefix = '198.18.0';
  #network: Switch | undefined;
  #numbers = 100;
  /** Where servers that hosts need must listen. */
  address = '127.0.0.1';
  api: Awaited<ReturnType<typeof serveFake>>;
  /** The one token that the API takes, and that the metadata service hands out. */
  token = 'token-1';
  pageSize = Infinity;
  /** A listing begins with a page that has nothing but the way to the next. */
  hasEmptyPage = false;
  /** Stands before the API. `answer` gives the fake's own. */
  intercept = (_asked: Asked, answer: () => Answer): Answer | undefined | Promise<Answer | undefined> =>
    answer();

  private constructor(readonly fake: Fake) {}

  /** With `machines`, which needs root, hosts are namespaces with no route out, and volumes are loop devices. */
  static async start(fake: Fake, { machines = false } = {}): Promise<CloudBed> {
    const bed = new CloudBed(fake);
    if (machines) {
      bed.#prefix = await claimSubnet();
      bed.address = `${bed.#prefix}.1`;
      bed.#network = await Switch.start(bed.address);
      bed.onClose(bed.#network.close);
    }
    bed.api = await serveFake(bed.address, (asked) =>
      bed.intercept(asked, () =>
        asked.headers.authorization === `Bearer ${bed.token}` ? fake.api(bed, asked) : fake.unauthorized,
      ),
    );
    bed.onClose(bed.api.close);
    return bed;
  }

  /** The daemon's options that choose its volume. */
  selector({ member }: Host, role = 'main') {
    const clusterName = role === 'main' ? 'etcd' : `etcd-${role}`;
    return { clusterName, volumeProvider: this.fake.provider, ...this.fake.selector(role, member) };
  }

  volume(
    member: string,
    { zone = 'a', role = 'main', cluster = 'test.k8s.local', sizeMib = 32, fields = {} } = {},
  ) {
    const volume: Volume = { number: ++this.#numbers, member, zone, role, cluster, fields };
    if (this.#network) {
      volume.loop = new Disk(path.join(this.dir, `volume-${volume.number}`), sizeMib);
      this.onClose(() => volume.loop.close());
    }
    this.volumes.push(volume);
    return volume;
  }

  async launch({ zone = 'a', member = zone } = {}): Promise<Host> {
    const number = ++this.#numbers;
    const address = `${this.#prefix}.${number}`;
    const service = await serveFake(
      this.address,
      (asked) => host.metadataFault?.(asked) ?? this.fake.metadata(this, host, asked),
    );
    this.onClose(service.close);
    const machine = this.#network && (await Machine.boot(this.#network, address));
    this.onClose(() => machine?.destroy());
    const env = {
      PATH: '/usr/bin:/bin',
      ...this.fake.env({ api: this.api.url, metadata: service.url }, this.token),
    };
    const host: Host = {
      number,
      zone,
      member,
      address,
      machine,
      env,
      version: 1,
      metadataCalls: service.exchanges,
    };
    this.hosts.push(host);
    return host;
  }

  async terminate(host: Host): Promise<void> {
    await host.machine?.destroy();
    this.hosts.splice(this.hosts.indexOf(host), 1);
    for (const volume of this.heldBy(host)) volume.holder = undefined;
  }

  heldBy(host: Host): Volume[] {
    return this.volumes.filter(({ holder }) => holder === host);
  }

  /** Whether an attachment of this volume, or to this host, is under way. */
  isBusy(which: Volume | Host): boolean {
    return this.operations.some(
      ({ volume, host, state }) => state === 'running' && [volume, host].includes(which),
    );
  }

  /** It takes a moment, and is lost if another is quicker. */
  beginAttach(volume: Volume, host: Host, slot = ''): Operation {
    const operation: Operation = { number: ++this.#numbers, volume, host, state: 'running' };
    this.operations.push(operation);
    const timer = setTimeout(() => {
      operation.state = volume.holder ? 'lost' : 'done';
      if (!volume.holder) this.attach(volume, host, slot);
    }, ATTACH_MS);
    this.onClose(() => clearTimeout(timer));
    return operation;
  }

  attach(volume: Volume, host: Host, slot = ''): void {
    Object.assign(volume, { holder: host, slot });
    const { machine } = host;
    if (!machine) return;
    const [device, link] = [`/dev/sd${volume.number}`, this.fake.link(volume)];
    execFileSync('mknod', [machine.path(device), 'b', ...volume.loop.number.split(':')]);
    mkdirSync(machine.path(path.dirname(link)), { recursive: true });
    rmSync(machine.path(link), { force: true });
    symlinkSync(path.relative(path.dirname(link), device), machine.path(link));
  }

  /** The page of a listing with this number, from 1. */
  page<T>(items: T[], number: number, most: number): { items: T[]; hasMore: boolean } {
    const size = Math.min(this.pageSize, most);
    const index = number - (this.hasEmptyPage ? 2 : 1);
    if (index < 0) return { items: [], hasMore: true };
    return {
      items: items.slice(index * size, (index + 1) * size),
      hasMore: (index + 1) * size < items.length,
    };
  }

  onClose(cleanUp: () => unknown): void {
    this.#cleanUps.push(cleanUp);
  }

  async close(): Promise<void> {
    for (const cleanUp of this.#cleanUps.splice(0).reverse()) await cleanUp();
  }
}
