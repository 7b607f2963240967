import { serveBackupService } from '../../../src/api/services/backup-service.js';
import {
  BackupServiceService as BACKUP,
  type PrefixRestore,
} from '../../../src/generated/etcdmanager/v1/backup.js';
import { silentLog } from '../../../src/runtime/log.js';
import { PREFIX } from '../etcd/keys.js';
import type { Daemon } from '../host.js';

/** Calls the daemon's own handler of `restore --prefix`. Undefined if it found nothing to write. */
export async function restorePrefix(daemon: Daemon, target: string): Promise<PrefixRestore | undefined> {
  const { store, life, duty, scratch, etcd, node } = daemon;
  const handlers = new Map();
  const serve = (method, _role, handler) => handlers.set(method, handler);
  const router = {
    context: { store, clock: life, log: silentLog, options: {} },
    server: { stream: serve, unary: serve, receive: serve },
    daemon: () => ({ duty, binaries: scratch, volume: { layout: {} }, etcd, node }),
    requireOwnRule() {},
  };
  serveBackupService(router as never);
  const request = { target, prefix: Buffer.from(PREFIX), prefixes: [], dryRun: false, local: true };
  for await (const { outcome } of handlers.get(BACKUP.restorePrefix)(request, new AbortController().signal))
    if (outcome) return outcome;
  return undefined;
}
