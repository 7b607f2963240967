import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { etcdsIn } from '../src/daemon/dev/daemons.js';
import { DEFAULT_ETCD, ETCD_BIN_DIR } from '../test/parts/programs.js';

describe('etcd-manager dev', () => {
  let dir;
  let dev;
  let exited;
  before(async () => (dir = await mkdtemp(path.join(tmpdir(), "dev's cluster "))));
  after(async () => {
    dev?.kill();
    await exited;
    await rm(dir, { recursive: true });
  });

  /** Resolves with the commands that it prints once the cluster is healthy. */
  function start() {
    const args = ['dev', '--dir', dir, '--etcd-bin-dir', ETCD_BIN_DIR, '--etcd-version', DEFAULT_ETCD];
    dev = spawn(process.execPath, ['dist/etcd-manager.js', ...args]);
    exited = once(dev, 'exit');
    let said = '';
    dev.stderr.on('data', (chunk) => (said += chunk));
    return Promise.race([
      once(dev.stdout, 'data').then(([text]) => String(text).slice(String(text).indexOf('export'))),
      exited.then(() => Promise.reject(new Error(said))),
    ]);
  }

  const paste = async (commands) => (await promisify(execFile)('sh', ['-ec', commands])).stdout;

  it('prints commands that work, stops everything on Ctrl-C, and keeps its data', async () => {
    expect(await paste(await start())).to.match(/greeting\nhello\n.*etcd is healthy.*etcd-c +voter/s);
    expect(await etcdsIn(dir)).to.have.length(3);
    dev.kill('SIGINT');
    expect(await exited).to.deep.equal([0, null]);
    expect(await etcdsIn(dir)).to.be.empty;

    const reads = (await start()).replace(/^etcdctl put.*$/m, '');
    expect(await paste(reads)).to.include('greeting\nhello\n');
  });
});
