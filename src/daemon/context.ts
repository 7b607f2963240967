import type { ApiContext } from '../api/request-router.js';
import type { Random } from '../runtime/random.js';
import type { ObjectStore } from '../store/object-store.js';
import type { Platform } from './platform.js';

/** What a daemon has before it has a volume. */
export interface DaemonContext extends ApiContext {
  platform: Platform;
  mirror: ObjectStore | undefined;
  random: Random;
  /** Gets one line on the daemon's state, for systemd to show. */
  onState: (text: string) => void;
}
