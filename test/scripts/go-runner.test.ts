import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';

const GO_RUNNER = 'scripts/packaging/go-runner';

describe("the image's /go-runner", () => {
  let log;
  beforeEach(() => (log = path.join(mkdtempSync(path.join(tmpdir(), 'go-runner-')), 'etcd.log')));
  afterEach(() => rmSync(path.dirname(log), { recursive: true }));

  it('appends all output to the log, shows it too, and exits as the command did', () => {
    writeFileSync(log, 'earlier\n');
    const command = ['sh', '-c', 'echo "$1"; echo last words >&2; exit 7', 'sh', 'two  words $HOME'];
    const run = spawnSync(GO_RUNNER, [`--log-file=${log}`, '--also-stdout', ...command], {
      encoding: 'utf8',
    });
    expect(run).to.include({ status: 7, stdout: 'two  words $HOME\nlast words\n' });
    expect(readFileSync(log, 'utf8')).to.equal(`earlier\n${run.stdout}`);
  });

  for (const signal of ['SIGTERM', 'SIGINT', 'SIGUSR2']) {
    it(`passes ${signal} on and waits for the command`, async () => {
      const code = `
        process.on('${signal}', () => setTimeout(() => (console.log('stopped'), process.exit(3)), 100));
        setInterval(() => {}, 1000);
        console.log('up');`;
      const child = spawn(GO_RUNNER, [`--log-file=${log}`, '--also-stdout', process.execPath, '-e', code]);
      await once(child.stdout, 'data');
      child.kill(signal);
      expect(await once(child, 'exit')).to.deep.equal([3, null]);
      expect(readFileSync(log, 'utf8')).to.equal('up\nstopped\n');
    });
  }

  it('refuses a flag that it does not know', () => {
    expect(spawnSync(GO_RUNNER, ['--rotate', 'true']).status).to.equal(2);
  });
});
