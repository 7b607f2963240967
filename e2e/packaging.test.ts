import { randomInt } from 'node:crypto';
import { existsSync } from 'node:fs';
import { cp, mkdtemp, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { CHECKOUT, run } from '../scripts/command.js';
import { RELEASE } from '../src/runtime/release.js';
import { ETCD_BIN_DIR } from '../test/parts/programs.js';
import { until } from './harness/until.js';
import { startProgram } from './hosts/lone-member.js';

/** A user's shell has none of the settings that `npm test` exports. */
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(npm_|INIT_CWD)/.test(name)),
);
const QUIETLY = ['--prefer-offline', '--no-audit', '--no-fund', '--no-update-notifier'];

describe('the npm package', function () {
  this.timeout(480_000);
  let dir, source, dev;

  // Packing rebuilds dist/, which other tests are running, so it works on a copy.
  before(async () => {
    dir = await mkdtemp(path.join(tmpdir(), 'package-'));
    source = path.join(dir, 'source');
    const ignored = new Set(['.dev', '.git', 'dist', 'node_modules', 'release', 'src/generated']);
    await cp(CHECKOUT, source, {
      recursive: true,
      filter: (file) => !ignored.has(path.relative(CHECKOUT, file)),
    });
    const git = (...args) =>
      run('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args], { cwd: source });
    await git('init');
    await git('add', '.');
    await git('commit', '--no-gpg-sign', '--no-verify', '--message=test');
    await symlink(path.join(CHECKOUT, 'node_modules'), path.join(source, 'node_modules'));
  });

  afterEach(() => dev?.stop());
  after(() => rm(dir, { recursive: true }));

  async function installsAndRuns(specifier) {
    const project = await mkdtemp(path.join(dir, 'project-'));
    await writeFile(path.join(project, 'package.json'), '{}');
    await run('npm', ['install', ...QUIETLY, specifier], { cwd: project, env });
    const command = (name) => path.join(project, 'node_modules/.bin', name);
    expect(await run(command('etcd-manager-ctl'), ['--version'])).to.contain(RELEASE);
    expect(existsSync(path.join(project, 'node_modules/etcd-manager/systemd/etcd-manager@.service'))).to.be
      .true;
    await runsDev(command('etcd-manager'), ['dev', `--etcd-bin-dir=${ETCD_BIN_DIR}`], project);
  }

  async function runsDev(program, args, cwd) {
    dev = startProgram(
      program,
      [...args, '--members=1', `--base-port=${randomInt(10_000, 20_000)}`, `--dir=${cwd}/cluster`],
      { cwd, env },
    );
    await until("dev's instructions", () => expect(dev.output()).to.contain('etcdctl'));
    expect(await dev.stop(), dev.output()).to.equal(0);
  }

  it('runs dev when installed from npm pack', async () => {
    await run('npm', ['pack', `--pack-destination=${dir}`], { cwd: source, env });
    await installsAndRuns(path.join(dir, `etcd-manager-${RELEASE}.tgz`));
  });

  it('runs dev when installed from a git URL', () => installsAndRuns(`git+file://${source}`));

  it('runs dev from npm start, which passes on arguments and signals', () =>
    runsDev('npm', ['start', '--'], source));
});
