import { chmodSync, readdirSync } from 'node:fs';
import path from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { backupStory } from './harness/backup-story.js';
import { loneMemberStory } from './harness/lone-member-story.js';
import { FILE_STORE_FAULTS, type StoreBed } from './harness/store-bed.js';

/** Root writes to any directory, unless it gives that up. */
const AS_A_USER = ['setpriv', '--bounding-set=-dac_override', '--inh-caps=-dac_override'];

const bed: StoreBed = {
  options: async () => ({}),
  prepare(cluster) {
    for (const host of cluster.hosts) {
      if (process.getuid() === 0) host.wrapper = AS_A_USER;
      host.env = { ...FILE_STORE_FAULTS, PACE_FILE: path.join(cluster.dir, 'pace') };
    }
    cluster.onClose(() => chmodSync(cluster.storeDir, 0o755));
  },
  denyUploads: ({ storeDir }, denied) => chmodSync(storeDir, denied ? 0o555 : 0o755),
  lock(cluster, name) {
    chmodSync(path.join(cluster.storeDir, name), 0o555);
    cluster.onClose(() => chmodSync(path.join(cluster.storeDir, name), 0o755));
  },
  paceDownloads: ({ dir }, pace) => writeFileAtomic.sync(path.join(dir, 'pace'), pace),
  unfinishedUploads: async ({ storeDir }) =>
    readdirSync(storeDir).filter((name) => /^\..*tmp-/.test(name)).length,
};

describe('with a file store', function () {
  this.timeout(300_000).bail(true);
  describe('three members', () => backupStory(bed));
  describe('a lone member', () => loneMemberStory(bed));
});
