import type { Membership } from '../cluster/membership.js';
import type { ClusterRecord } from '../cluster/record.js';

export interface Damage {
  /** What proves that the member's files are damaged. */
  damage: string;
  /** Only the log is, so `recover` can use the database. */
  isDatabaseSound?: boolean;
}

export interface VolumeContent extends Partial<Damage> {
  /** Changes whenever data was lost from the disk, so that nobody takes it for what it was. */
  diskId: string;
  membership: Membership | undefined;
  /** It never held a member. */
  pristine: boolean;
  /** The member's data was written on another volume. */
  cloned: boolean;
}

/** What a member keeps on its volume, as a seam that the simulator replaces. Every change survives a crash. */
export interface MemberVolume {
  /** Throws unless it can tell for certain: a disk that cannot be read is not a blank one. */
  read(): Promise<VolumeContent>;
  /** Makes a blank disk a member whose etcd is yet to write its data. */
  enter(membership: Membership): Promise<void>;
  /** Makes a blank disk a member with the data that a restore staged for its token, which it uses up. */
  enterStaged(membership: Membership): Promise<void>;
  /** Changes the settings of the member that it holds. */
  update(membership: Membership): Promise<void>;
  /** Moves the data out of etcd's way, and leaves the disk blank. etcd must have stopped. */
  setAside(): Promise<void>;
  readRecord(): Promise<ClusterRecord | undefined>;
  writeRecord(record: ClusterRecord): Promise<void>;
}
