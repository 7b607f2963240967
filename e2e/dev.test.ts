import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { etcdsIn } from '../src/daemon/dev/daemons.js';
import { DEFAULT_ETCD, ETCD_BIN_DIR } from '../test/parts/programs.js';
import { until } from './harness/until.js';

describe('etcd-manager dev', () => {
  let dir;
  let dev;
  let exited;
  let commands;
  before(async () => (dir = await mkdtemp(path.join(tmpdir(), "dev's cluster "))));
  after(async () => {
    dev?.kill();
    await exited;
    await rm(dir, { recursive: true });
  });

  /** Resolves with the commands that it prints once the cluster is healthy. */
  function start(...more) {
    const args = ['dev', '--dir', dir, '--etcd-bin-dir', ETCD_BIN_DIR, '--etcd-version', DEFAULT_ETCD];
    dev = spawn(process.execPath, ['dist/etcd-manager.js', ...args, ...more]);
    exited = once(dev, 'exit');
    let said = '';
    dev.stderr.on('data', (chunk) => (said += chunk));
    return Promise.race([
      once(dev.stdout, 'data').then(([text]) => String(text).slice(String(text).indexOf('export'))),
      exited.then(() => Promise.reject(new Error(said))),
    ]);
  }

  const paste = async (commands) => (await promisify(execFile)('sh', ['-ec', commands])).stdout;

  /** `ctl status` exits with 3 or 4 while a starved member misses a probe. Any other failure is final. */
  async function pasteWhenHealthy(commands) {
    const { stdout, error } = await until('ctl to find the cluster healthy', () =>
      paste(commands).then(
        (stdout) => ({ stdout, error: undefined }),
        (error) => ([3, 4].includes(error.code) ? Promise.reject(error) : { stdout: '', error }),
      ),
    );
    if (error) throw error;
    return stdout;
  }

  it('prints commands that work, stops everything on Ctrl-C, and keeps its data', async () => {
    expect(await pasteWhenHealthy(await start())).to.match(
      /greeting\nhello\n.*etcd is healthy.*etcd-c +voter/s,
    );
    expect(await etcdsIn(dir)).to.have.length(3);
    dev.kill('SIGINT');
    expect(await exited).to.deep.equal([0, null]);
    expect(await etcdsIn(dir)).to.be.empty;

    const config = path.join(dir, 'more.yaml');
    await writeFile(config, 'backup-interval: 7m\n');
    commands = await start('--config', config);
    expect(await pasteWhenHealthy(commands.replace(/^etcdctl put.*$/m, ''))).to.include('greeting\nhello\n');
  });

  it('serves metrics from daemons that have read --config', async () => {
    const { basePort } = JSON.parse(await readFile(path.join(dir, 'dev.json'), 'utf8'));
    const scrape = async (offset) => (await fetch(`http://127.0.0.1:${basePort + offset}/metrics`)).text();
    await until('the backup duty shows its interval', async () =>
      /^etcd_manager_backup_interval_seconds\S* 420$/m.test(
        (await Promise.all([4, 14, 24].map(scrape))).join(''),
      ),
    );
  });

  it('encrypts its backups', async () => {
    const taken = await paste(`${/^ctl\(\).*; }$/ms.exec(commands)[0]}\nctl backup create -o json`);
    expect(await readFile(path.join(dir, 'backup.key'), 'utf8')).to.include(
      `key ${JSON.parse(taken).keyId}\n`,
    );
  });

  it('keeps a host down while its file exists, and ctl reaches another', async () => {
    const status = () => paste(`${/^ctl\(\).*; }$/ms.exec(commands)[0]}\nctl status || true`);
    // Without --endpoint, ctl would ask this one.
    const { name } = JSON.parse(await readFile(path.join(dir, 'run', 'etcd.json'), 'utf8'));
    const downFile = path.join(dir, `${name}.down`);
    await writeFile(downFile, '');
    await until('its etcd has stopped', async () => (await etcdsIn(path.join(dir, name))).length === 0);
    await until('the others miss it', async () => (await status()).startsWith('etcd is degraded'));
    await rm(downFile);
    await until('it is back', async () => (await status()).startsWith('etcd is healthy'));
  });
});
