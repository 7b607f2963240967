// Runs the lifecycle, the restores and every hop on each etcd version in the folders.
// Usage: npm run versions -- [--from VERSION] [--grep TEXT] [--jobs N] [FOLDER]...
import { existsSync } from 'node:fs';
import path from 'node:path';
import { parseArgs } from 'node:util';
import semver from 'semver';
import { inTempDir, script } from '../../scripts/command.js';
import { interruption, runTestFile } from '../../scripts/testing/test-file.js';
import { ETCD_BIN_DIR, NEWEST_ETCD_DIR } from '../../test/parts/programs.js';
import { gatherEtcds } from '../harness/etcd-folder.js';
import { storiesFor } from './stories.js';

const SERIES = ['3.3', '3.4', '3.5', '3.6', '3.7'];
const STORY_LIMIT_MS = 20 * 60_000;

async function main(folder: string): Promise<void> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      from: { type: 'string', default: SERIES[0] },
      grep: { type: 'string', default: '' },
      jobs: { type: 'string', default: '2' },
    },
  });
  const from = semver.coerce(values.from);
  if (!from) throw new Error(`--from must be a version such as 3.6, not "${values.from}"`);
  if (!/^[1-9]\d*$/.test(values.jobs)) throw new Error(`--jobs must be 1 or more, not "${values.jobs}"`);
  const named = positionals.map((name) => path.resolve(process.env.INIT_CWD ?? '', name));
  const absent = named.find((name) => !existsSync(name));
  if (absent) throw new Error(`there is no folder ${absent}`);
  const versions = await gatherEtcds(named.length > 0 ? named : [ETCD_BIN_DIR, NEWEST_ETCD_DIR], folder);
  if (versions.length === 0) throw new Error('found no etcd-v<version>/etcd of 3.3 or later');
  process.env.VERSION_MATRIX = JSON.stringify({ folder, versions });

  const queue = storiesFor(versions).filter(
    (story) => story.title.includes(values.grep) && story.versions.some((each) => semver.gte(each, from)),
  );
  if (values.grep && queue.length === 0) throw new Error(`no story's title has "${values.grep}"`);
  const signal = interruption();
  const counts = { passed: 0, failed: 0 };
  async function work(): Promise<void> {
    while (queue.length > 0 && !signal.aborted) {
      const { title } = queue.shift();
      const options = { grep: `^etcd ${title}$`, limitMs: STORY_LIMIT_MS, signal };
      const { passed, failed, output, elapsedMs } = await runTestFile('e2e/versions/suite.ts', options);
      const isOk = passed === 1 && failed.length === 0;
      counts[isOk ? 'passed' : 'failed'] += 1;
      if (!isOk) console.error(`${output}\n${failed.map((failure) => failure.title).join('\n')}`);
      console.log(`${isOk ? 'ok    ' : 'FAILED'}  ${title} (${Math.round(elapsedMs / 1000)} s)`);
    }
  }
  await Promise.all(Array.from({ length: Number(values.jobs) }, work));

  for (const series of SERIES) {
    if (semver.lt(`${series}.999`, from) || semver.maxSatisfying(versions, series)) continue;
    const what = `its lifecycle, its restores, the hops to and from it${series === '3.6' ? ', kube-apiserver on it' : ''}`;
    console.log(`not run: etcd ${series} is not installed (${what})`);
  }
  if (counts.passed + counts.failed > 0) console.log(`${counts.passed} passed, ${counts.failed} failed`);
  if (counts.failed > 0 || signal.aborted) process.exitCode = 1;
}

await script(() => inTempDir(main));
