// What `npm test` runs when it is given no file: as much as four jobs on two cores finish within five minutes.
import { findTestFiles } from './schedule.js';

/** Of `e2e/`, only these run. */
export const MAIN_STORIES = [
  'e2e/dev.test.ts',
  'e2e/exit-status.test.ts',
  'e2e/healing.test.ts',
  'e2e/restore-moments.test.ts',
  'e2e/upgrade.test.ts',
];

/** Of `test/`, all run but these, which take about 15 s or more on busy cores. */
export const SLOW_TESTS = [
  'test/archive/auth.test.ts',
  'test/archive/authenticity.test.ts',
  'test/archive/description-cache.test.ts',
  'test/archive/latest.test.ts',
  'test/archive/look-inside.test.ts',
  'test/archive/stage.test.ts',
  'test/archive/stores.test.ts',
  'test/clouds/azure.test.ts',
  'test/clouds/digital-ocean.test.ts',
  'test/clouds/gce.test.ts',
  'test/clouds/hetzner.test.ts',
  'test/ctl/doctor.test.ts',
  'test/ctl/init.test.ts',
  'test/daemon/monitoring/alerts.test.ts',
  'test/etcd/scratch.test.ts',
  'test/etcd/supervisor.test.ts',
  'test/import/import.test.ts',
  'test/journal/bursts.test.ts',
  'test/journal/journal.test.ts',
  'test/member/ready-data.test.ts',
  'test/network/aws.test.ts',
  'test/network/hosts-file.test.ts',
  'test/node/backup-runner.test.ts',
  'test/node/mirror-keeper.test.ts',
  'test/pki/other-cas.test.ts',
  'test/runtime/egress.test.ts',
  'test/scripts/test-runner.test.ts',
  'test/simulator/etcd/contract.test.ts',
  'test/simulator/simulator.test.ts',
  'test/store/ceph.test.ts',
  'test/store/s3-store.test.ts',
  'test/volumes/attachment.test.ts',
  'test/volumes/ebs-provider.test.ts',
  'test/volumes/nvme.test.ts',
];

const runsByDefault = (file: string): boolean =>
  file.startsWith('e2e/') ? MAIN_STORIES.includes(file) : !SLOW_TESTS.includes(file);

/** The files to run, and how many more `--all` would add. Named files and folders always run. */
export function selectFiles(named: string[], all: boolean): { files: string[]; omitted: number } {
  const found = findTestFiles(named.length > 0 ? named : ['test', 'e2e']);
  const files = all || named.length > 0 ? found : found.filter(runsByDefault);
  return { files, omitted: found.length - files.length };
}
