import type { Archive } from '../archive/archive.js';
import type { DaemonCertificates } from '../pki/daemon-certificates.js';
import type { ObjectStore } from '../store/object-store.js';
import type { DaemonOptions } from '../options/load-options.js';
import type { Runtime } from '../volumes/keep-trying.js';
import type { Platform } from './platform.js';

/** What a daemon has before it has a volume. */
export interface DaemonContext extends Runtime {
  options: DaemonOptions;
  platform: Platform;
  certificates: DaemonCertificates;
  store: ObjectStore;
  mirror: ObjectStore | undefined;
  /** Both stores with the backup keys, for backups and the journal. */
  archive: Archive;
  /** Gets one line on the daemon's state, for systemd to show. */
  onState: (text: string) => void;
}
