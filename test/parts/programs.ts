import { homedir } from 'node:os';
import path from 'node:path';

/** Where the set-up scripts put the programs that tests run against. */
export const PARTS_DIR = path.join(
  process.env.XDG_CACHE_HOME ?? path.join(homedir(), '.cache'),
  'etcd-manager',
);

/** Holds `etcd-v<version>/`, as `--etcd-bin-dir` expects. */
export const ETCD_BIN_DIR = path.join(PARTS_DIR, 'etcd');
