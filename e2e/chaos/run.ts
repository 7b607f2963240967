// A long run of faults against real daemons. docs/internals/testing.md has the options and what must hold.
import { spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { cpSync, existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import semver from 'semver';
import { ETCD_BIN_DIR, NEWEST_ETCD_DIR, onPath, partPath } from '../../test/parts/programs.js';
import { gatherEtcds } from '../harness/etcd-folder.js';
import { Campaign } from './campaign.js';
import { FAULTS } from './faults.js';
import { MISTAKES } from './mistakes.js';
import { OPERATIONS } from './operations.js';
import { scheduleOf } from './schedule.js';
import { buildWorld } from './world.js';

const REQUESTS = { ...OPERATIONS, ...MISTAKES };

const wholeNumber = (least: number, most: number) => (text: string) => {
  if (/^\d+$/.test(text) && +text >= least && +text <= most) return +text;
  throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
};

const someOf = (table: object) => (text: string) => {
  const names = text === 'none' && table === REQUESTS ? [] : text.split(',');
  if (names.every((name) => Object.hasOwn(table, name))) return names;
  throw new InvalidArgumentError(`Choose from ${Object.keys(table).join(', ')}.`);
};

const options = new Command('npm run chaos --')
  .option('--faults <count>', 'how many faults', wholeNumber(1, 1e6), 300)
  .option('--seed <number>', 'fixes the schedule', wholeNumber(0, 2 ** 32), randomInt(2 ** 31))
  .option('--minutes <count>', 'begin no round after this long', wholeNumber(1, 1e6), Infinity)
  .option('--etcd <version>', 'a series or a release to run on', '3.5')
  .option('--etcd-bin-dir <folder>', 'holds more etcd-v<version>/ folders')
  .option('--hosts <count>', 'three of them vote at first', wholeNumber(3, 7), 5)
  .option('--longest-hold <seconds>', 'about how long a fault may last', wholeNumber(1, 3600), 8)
  .option('--patience <seconds>', 'how long health may take to return', wholeNumber(1, 3600), 150)
  .option('--kinds <list>', 'the kinds of fault', someOf(FAULTS), Object.keys(FAULTS))
  .option(
    '--operations <list>',
    'the operations and mistakes, or "none"',
    someOf(REQUESTS),
    Object.keys(REQUESTS),
  )
  .parse()
  .opts();

/** Runs this script again in namespaces of its own, so that no process, mount or link outlives it. */
function isolate(): number {
  const programs = [partPath('minio', 'minio'), onPath('nft') ?? 'nft'];
  if (process.getuid() !== 0 || !programs.every(existsSync)) {
    console.error('error: this needs root, nftables and MinIO\nhint:  run "npm run parts" as root');
    return 2;
  }
  const dir = mkdtempSync(path.join(tmpdir(), 'chaos-'));
  const namespaces = ['--mount', '--net', '--pid', '--kill-child', '--mount-proc'];
  // The shell is process 1, and reaps the etcds that outlive their daemons.
  const reaper = ['bash', '-c', '"$@"; exit', 'chaos'];
  const self = [process.execPath, ...process.execArgv, ...process.argv.slice(1), `--seed=${options.seed}`];
  const { status } = spawnSync(
    'setpriv',
    ['--pdeathsig=KILL', 'unshare', ...namespaces, ...reaper, ...self],
    {
      stdio: 'inherit',
      env: {
        ...process.env,
        TMPDIR: dir,
        CHAOS_ISOLATED: 'true',
        AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
      },
    },
  );
  if (status === 0 || status === 2) rmSync(dir, { recursive: true });
  return status ?? 1;
}

/** The newest release of the series before, and the chosen series up to the chosen release. */
function versionsFor(chosen: string, installed: string[]): string[] | undefined {
  const newest = semver.maxSatisfying(installed, chosen);
  if (!newest) return undefined;
  const minor = semver.minor(newest);
  const older = semver.maxSatisfying(installed, `3.${minor - 1}`);
  const own = installed.filter((each) => semver.satisfies(each, `3.${minor} <=${newest}`));
  return older ? [older, ...own] : undefined;
}

async function run(): Promise<number> {
  const etcdBinDir = mkdtempSync(path.join(tmpdir(), 'etcds-'));
  const named = options.etcdBinDir ? [path.resolve(process.env.INIT_CWD ?? '', options.etcdBinDir)] : [];
  const installed = await gatherEtcds([ETCD_BIN_DIR, NEWEST_ETCD_DIR, ...named], etcdBinDir);
  const versions = versionsFor(options.etcd, installed);
  if (!versions) {
    console.error(
      `error: this needs etcd ${options.etcd} and the series before it, and found ${installed.join(', ')}\nhint:  run "npm run parts", or give --etcd-bin-dir`,
    );
    return 2;
  }
  const { seed, faults, kinds: faultKinds, operations: operationKinds, hosts } = options;
  const say = (line: string) => console.log(`${new Date().toISOString().slice(11, 23)} ${line}`);
  const rounds = scheduleOf({
    seed,
    faults,
    longestHoldMs: options.longestHold * 1000,
    faultKinds,
    operationKinds,
  });
  say(`seed ${seed}: ${faults} faults in ${rounds.length} rounds, on etcd ${versions.join(', ')}`);
  const firstVersion = versions.at(operationKinds.includes('upgrade') ? 0 : -1);
  const world = await buildWorld({
    hosts,
    etcdBinDir,
    versions,
    firstVersion,
    patienceMs: options.patience * 1000,
  });
  const campaign = new Campaign(world, say);
  try {
    await campaign.open();
    let played = 0;
    for (const [index, round] of rounds.entries()) {
      if (performance.now() > options.minutes * 60_000) break;
      say(`round ${index + 1}`);
      await campaign.play(round);
      played += round.faults.length;
    }
    await campaign.close();
    say(`passed ${played} faults with seed ${seed}${played < faults ? ', and ran out of time' : ''}`);
    return 0;
  } catch (error) {
    const { dir, hosts } = world.cluster;
    say(`FAILED with seed ${seed}: ${error.message}${error.cause ? `\n${error.cause.message}` : ''}`);
    if (process.env.CI) console.log(world.cluster.logs());
    say(`the logs and the daemons' files are in ${dir}`);
    for (const { dataDir } of hosts.filter(({ dataDir }) => existsSync(`${dataDir}/etcd-manager`)))
      cpSync(`${dataDir}/etcd-manager`, `${dataDir}-files`, {
        recursive: true,
        filter: (file) => !file.endsWith('/work'),
      });
    return 1;
  }
}

process.exit(process.env.CHAOS_ISOLATED ? await run() : isolate());
