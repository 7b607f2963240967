import type { DaemonCertificates } from '../pki/daemon-certificates.js';
import type { Clock } from '../runtime/clock.js';
import type { Log } from '../runtime/log.js';
import type { Random } from '../runtime/random.js';
import type { ObjectStore } from '../store/object-store.js';
import type { DaemonOptions } from '../options/daemon-options.js';
import type { Platform } from './platform.js';

/** What a daemon has before it has a volume. */
export interface DaemonContext {
  options: DaemonOptions;
  platform: Platform;
  certificates: DaemonCertificates;
  store: ObjectStore;
  clock: Clock;
  random: Random;
  log: Log;
  /** Gets one line on the daemon's state, for systemd to show. */
  onState: (text: string) => void;
}
