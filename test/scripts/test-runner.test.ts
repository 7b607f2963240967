import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { until } from '../../e2e/harness/until.js';
import { failureLines } from '../../scripts/testing/failure.js';
import { MAIN_STORIES, selectFiles, SLOW_TESTS } from '../../scripts/testing/selection.js';
import { identify } from '../../src/etcd/processes.js';

describe('the test runner', () => {
  let dir;
  beforeEach(() => (dir = mkdtempSync(path.join(tmpdir(), 'runner-'))));
  afterEach(() => rmSync(dir, { recursive: true }));

  /** Writes the test files, and gives what runs them. */
  function commandFor(files, { args = [], CI = '' } = {}) {
    writeFileSync(path.join(dir, 'package.json'), '{"type":"module"}');
    for (const [name, code] of Object.entries(files)) writeFileSync(path.join(dir, `${name}.test.ts`), code);
    const options = { env: { ...process.env, CI, XDG_CACHE_HOME: dir }, encoding: 'utf8' };
    return [process.execPath, ['--import=tsx', 'scripts/test.ts', ...args, dir], options];
  }

  function runTests(files, options?) {
    const { status, stdout } = spawnSync(...commandFor(files, options));
    return { status, stdout, lastLine: stdout.trimEnd().split('\n').at(-1) };
  }

  const needy = `
    import { needs } from '${path.resolve('test/parts/needs.ts')}';
    describe('buckets', () => { needs('minio'); it('pages', () => {}); });
    it('needs nothing', () => {});`;

  it('counts and explains a test that fails, a file that does not load and one that exits early', () => {
    const run = runTests({
      mixed: `it('good', () => {}); it('bad', () => { throw new Error('no', { cause: new Error('why') }); });`,
      broken: `import './missing.js';`,
      exits: `
        import { expect } from '${import.meta.resolve('chai')}';
        it('differs', () => expect({ port: 1 }).to.eql({ port: 2 }));
        it('leaves', () => process.exit(0));`,
      rejects: `it('drops a promise', (done) => { Promise.reject(new Error('lost')); });`,
    });
    expect(run).to.include({ status: 1, lastLine: '1 passed, 5 failed' });
    expect(run.stdout.split('\nFailed:\n')[1])
      .to.match(/mixed.test.ts: bad\n +Error: no caused by Error: why\n +at .*mixed.test.ts:1:/)
      .and.match(/broken.test.ts: the file did not load\n.*Cannot find module .*missing.js/)
      .and.match(/exits.test.ts: differs\n.* - "port": 1 \+ "port": 2\n/);
  });

  it('keeps the summary of many long failures short, with the start and the end of each', () => {
    const failure = { title: 'a test', message: `start ${'x'.repeat(1e6)} end`, frames: ['at here'] };
    const summary = failureLines(Array(30).fill(failure)).join('\n');
    expect(summary.length).to.be.below(12_000);
    expect(summary.match(/a test\n +start x+ … x+ end\n +at here/g)).to.have.length(30);
  });

  it('runs the quick tests and the main stories, or all, or whatever is named', () => {
    const [usual, all] = [selectFiles([], false), selectFiles([], true)];
    expect(all.files).to.include.members([...MAIN_STORIES, ...SLOW_TESTS]);
    expect(usual.files.filter((file) => file.startsWith('e2e/'))).to.have.members(MAIN_STORIES);
    expect(
      all.files.filter((file) => file.startsWith('test/') && !usual.files.includes(file)),
    ).to.have.members(SLOW_TESTS);
    expect([usual.omitted, all.omitted]).to.eql([all.files.length - usual.files.length, 0]);
    expect(selectFiles(['test', 'e2e'], false)).to.eql(all);
  });

  it('names what it leaves out for want of a part, loads modules once, and ends a process left behind', () => {
    const [pidFile, errors] = [path.join(dir, 'pid'), path.resolve('src/runtime/errors.ts')];
    const run = runTests({
      needy: `${needy}
        import { equal } from 'node:assert';
        import { spawn } from 'node:child_process';
        import { writeFileSync } from 'node:fs';
        import { ManagerError } from '${errors}';
        it('imports', async () => equal((await import('${errors}')).ManagerError, ManagerError));
        it('leaks', () => writeFileSync('${pidFile}', String(spawn('sleep', ['100'], { detached: true }).pid)));`,
    });
    expect(run, run.stdout).to.include({ status: 0, lastLine: '3 passed, 0 failed' });
    expect(run.stdout).to.match(/Left out.*\n.*buckets \(needs minio\) pages/);
    return until('the process to end', () => !identify(Number(readFileSync(pidFile, 'utf8'))));
  });

  it('ends the files that still run when the reader of its output has gone', async () => {
    const pidFile = path.join(dir, 'pid');
    const files = {
      waits: `
        import { writeFileSync } from 'node:fs';
        it('waits', (done) => writeFileSync('${pidFile}', String(process.pid)));`,
      reports: `
        import { statSync } from 'node:fs';
        it('ends once the other runs', () => { while (!statSync('${pidFile}', { throwIfNoEntry: false })?.size); });`,
    };
    const runner = spawn(...commandFor(files, { args: ['--jobs=2'] }));
    runner.stdout.destroy();
    expect(await once(runner, 'exit')).to.eql([1, null]);
    expect(identify(Number(readFileSync(pidFile, 'utf8')))).to.equal(undefined);
  });

  it('fails in CI on a missing part, a skipped test or a lone "only"', () => {
    const run = runTests(
      { needy, skips: `it.skip('later', () => {});`, only: `it.only('me', () => {});` },
      { CI: 'true' },
    );
    expect(run).to.include({ status: 1, lastLine: '1 passed, 3 failed' });
  });

  it('fails when nothing is selected', () => {
    expect(runTests({ one: `it('a', () => {});` }, { args: ['-g', 'b'] }).status).to.equal(1);
  });

  it('stops a file that hangs', () => {
    const run = runTests({ hangs: `it('spins', () => { for (;;); });` }, { args: ['--file-limit=1s'] });
    expect(run).to.include({ status: 1, lastLine: '0 passed, 1 failed' });
    expect(run.stdout).to.contain('was stopped after 1 s');
  });
});
