import { spawnSync } from 'node:child_process';
import { expect } from 'chai';

const run = (...args) => spawnSync('dist/etcd-manager.js', args, { encoding: 'utf8', timeout: 30_000 });

describe("the daemon's exit status", () => {
  it('is 0 after help', () => {
    const { status, stdout } = run('-h');
    expect(status).to.equal(0);
    expect(stdout).to.include('--cluster-name');
  });

  it('is 2 for a wrong option, with one message', () => {
    expect(run('--cluster-nam=etcd')).to.include({
      status: 2,
      stderr: 'error: unknown option "--cluster-nam"\nhint:  did you mean --cluster-name?\n',
    });
  });

  it("is 2 for a missing --env-file, which is the daemon's option and not Node's", () => {
    const { status, stderr } = run('--env-file=/nonexistent');
    expect(status).to.equal(2);
    expect(stderr).to.include('--env-file: /nonexistent does not exist');
  });

  it('is 1 for a fault at start-up', () => {
    const places = ['data-dir', 'backup-store', 'pki-dir', 'runtime-dir'].map(
      (flag) => `--${flag}=/nonexistent`,
    );
    const { status, stderr } = run('--cluster-name=etcd', ...places);
    expect(status).to.equal(1);
    expect(stderr).to.match(/^error: .*\/nonexistent/m);
  });
});
