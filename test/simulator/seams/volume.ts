import type { Membership } from '../../../src/cluster/membership.js';
import type { ClusterRecord } from '../../../src/cluster/record.js';
import type { MemberVolume, VolumeContent } from '../../../src/member/volume.js';
import { ManagerError } from '../../../src/runtime/errors.js';
import type { EtcdData } from '../etcd/data.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';
import type { Life } from './life.js';

/** What outlives a host's crash. */
export class Disk {
  membership: Membership | undefined;
  data: EtcdData | undefined;
  /** The member's etcd has not written yet. For any other, missing data is lost data. */
  entering = false;
  record: ClusterRecord | undefined;
  /** Oldest first. */
  trash: EtcdData[] = [];
  staged: EtcdData | undefined;
  cloned = false;

  constructor(public id: string) {}

  /** A volume made from a snapshot of this one as it is now. */
  clone(): Disk {
    const data = this.data && { ...this.data };
    return Object.assign(new Disk(this.id), this, {
      data,
      staged: this.staged && { ...this.staged },
      trash: [...this.trash],
      cloned: true,
    });
  }
}

const IO_ERROR = new ManagerError('unavailable', 'the volume gives I/O errors');

export function diskOf(host: Host): Disk {
  if (host.diskFails) throw IO_ERROR;
  return host.disk;
}

/** Keeps the promises that the real volume keeps with its files. */
export class SimulatedVolume implements MemberVolume {
  constructor(
    private readonly world: World,
    private readonly host: Host,
    private readonly life: Life,
  ) {}

  async read(): Promise<VolumeContent> {
    const disk = diskOf(this.host);
    const isLost = disk.membership && !disk.data && !disk.entering;
    if (isLost || (disk.cloned && !disk.membership)) {
      await this.#write('taking a new disk id', () => {
        Object.assign(disk, { id: this.world.chance.token(), membership: undefined, cloned: false });
      });
    }
    if (disk.data && disk.membership?.founding) disk.membership = { ...disk.membership, founding: false };
    if (disk.data) disk.entering = false;
    const { id, membership, cloned, trash } = disk;
    const damage =
      disk.data && disk.data === this.host.daemon?.etcd.foundBroken ? 'its log is damaged' : undefined;
    const pristine = !membership && !trash.length;
    return { diskId: cloned ? `${id}@copy` : id, membership, cloned, pristine, damage };
  }

  enter(membership: Membership): Promise<void> {
    return this.#write('entering', (disk) => Object.assign(disk, { membership, entering: true }));
  }

  enterStaged(membership: Membership): Promise<void> {
    return this.#write('entering on the staged data', (disk) => {
      if (disk.staged?.token !== membership.token) throw new ManagerError('not-found', 'nothing is staged');
      if (disk.staged.misstaged)
        this.world.fail('rule 9', `${this.host.name} opens on data that was staged wrongly`);
      Object.assign(disk, { membership, data: disk.staged, staged: undefined, entering: false });
      this.world.ledger.dataMade(this.host);
    });
  }

  update(membership: Membership): Promise<void> {
    return this.#write('updating its state', (disk) => (disk.membership = membership));
  }

  setAside(): Promise<void> {
    return this.#write('setting its data aside', (disk) => {
      if (disk.data) {
        this.world.stewardship.settingAside(this.host);
        disk.trash.push(disk.data);
      }
      Object.assign(disk, { membership: undefined, data: undefined, entering: false });
    });
  }

  async readRecord(): Promise<ClusterRecord | undefined> {
    return diskOf(this.host).record;
  }

  writeRecord(record: ClusterRecord): Promise<void> {
    return this.#write('keeping the record', (disk) => {
      disk.record = record;
      this.world.leadership.recordKept(this.host, record);
      this.world.epochs.recordKept(this.host, record);
    });
  }

  #write(what: string, change: (disk: Disk) => unknown): Promise<void> {
    return this.life.effect(what, this.world.chance.between(1, 10), () => void change(diskOf(this.host)));
  }
}
