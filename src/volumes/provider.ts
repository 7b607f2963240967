/** The disk that makes this host a member, mounted and ready. */
export interface HostVolume {
  /** The member's name. */
  name: string;
  baseDir: string;
  /** The provider's id for it, which a clone does not share. */
  volumeId?: string | undefined;
  zone?: string | undefined;
  /** Every daemon of the cluster, where the provider knows them (the name tag's list). */
  expectedNames?: string[] | undefined;
  /** The member's address, where the volume brings its own (a network interface). It replaces the host's. */
  address?: string | undefined;
  /** Throws unless `baseDir` is still this volume. Called before every start of etcd. */
  verify(): Promise<void>;
  /** Looks after the volume, such as by growing its file system, until the signal aborts. */
  maintain(signal: AbortSignal): Promise<void>;
}

export interface Acquisition {
  signal: AbortSignal;
  /** Gets a sentence each time that the reason for waiting changes. */
  onWaiting: (reason: string) => void;
}

export interface VolumeProvider {
  /** This host's own IP address. It is known before the volume is, so that status can be served meanwhile. */
  address(acquisition: Acquisition): Promise<string>;
  /** Keeps trying until the volume is ready or the signal aborts. */
  acquire(acquisition: Acquisition): Promise<HostVolume>;
}
