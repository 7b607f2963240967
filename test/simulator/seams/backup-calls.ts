import { restorePrefix } from '../../../src/api/backups/restore-prefix.js';
import type { PrefixRestore } from '../../../src/generated/etcdmanager/v1/backup.js';
import { PREFIX } from '../etcd/keys.js';
import type { Daemon } from '../host.js';

/** Makes the daemon's own request for `restore --prefix`. Undefined if it found nothing to write. */
export async function askForPrefix({ tools, node, life }: Daemon, writer: string, target: string) {
  let outcome: PrefixRestore | undefined;
  const request = {
    target,
    prefix: Buffer.from(PREFIX),
    prefixes: [],
    keys: [],
    onlyMissing: false,
    dryRun: false,
    local: true,
  };
  const patience = new AbortController();
  life.after(60_000, () => patience.abort());
  await restorePrefix(tools, { node, writer, by: 'the operator', clock: life }, request, {
    signal: patience.signal,
    send: async (reply) => void (outcome ??= reply.outcome),
    step: () => () => {},
  });
  return outcome;
}
