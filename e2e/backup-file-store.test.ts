import { chmodSync } from 'node:fs';
import path from 'node:path';
import { backupStory } from './harness/backup-story.js';

/** Root writes to any directory, unless it gives that up. */
const AS_A_USER = ['setpriv', '--bounding-set=-dac_override', '--inh-caps=-dac_override'];

describe('a cluster with a file store', function () {
  this.timeout(300_000).bail(true);
  backupStory({
    options: async () => ({}),
    prepare(cluster) {
      if (process.getuid() === 0) for (const host of cluster.hosts) host.wrapper = AS_A_USER;
      cluster.onClose(() => chmodSync(cluster.storeDir, 0o755));
    },
    denyUploads: ({ storeDir }, denied) => chmodSync(storeDir, denied ? 0o555 : 0o755),
    lock(cluster, name) {
      chmodSync(path.join(cluster.storeDir, name), 0o555);
      cluster.onClose(() => chmodSync(path.join(cluster.storeDir, name), 0o755));
    },
  });
});
