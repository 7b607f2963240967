import { rejects } from 'node:assert/strict';
import { once } from 'node:events';
import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { overriding } from '../../../e2e/harness/host.js';
import { DEV_OPTIONS } from '../../../src/daemon/dev/dev-options.js';
import { prepare } from '../../../src/daemon/dev/prepare.js';
import { readCommandLine, readValues } from '../../../src/options/option.js';

describe('preparing a development cluster', () => {
  let root;
  beforeEach(async () => {
    root = await mkdtemp(path.join(tmpdir(), 'dev-'));
    // Only their presence is looked at.
    for (const version of ['3.2.21', '3.5.9', '3.5.16']) {
      const folder = path.join(root, 'etcd-manager', 'etcd', `etcd-v${version}`);
      await mkdir(folder, { recursive: true });
      await writeFile(path.join(folder, 'etcd'), '', { mode: 0o755 });
    }
  });
  afterEach(() => rm(root, { recursive: true }));

  const run = (...args) => {
    const { given } = readCommandLine(DEV_OPTIONS, overriding([`--dir=${path.join(root, 'dev')}`, ...args]));
    return prepare(readValues(DEV_OPTIONS, given), { XDG_CACHE_HOME: root });
  };

  it('takes the newest etcd, and keeps what it made across runs', async () => {
    const first = await run('--members=1');
    const ca = () => readFile(path.join(root, 'dev', 'pki', 'etcd-peers-ca.crt'), 'utf8');
    const firstCa = await ca();
    expect(first.etcd.version).to.equal('3.5.16');
    expect(await run()).to.deep.equal(first);
    expect(await ca()).to.equal(firstCa);
    await rejects(run('--members=3'), /has --members 1, not 3/);
    await rejects(run('--etcd-version=3.5.9'), /has --etcd-version 3.5.16, not 3.5.9/);

    const port = first.cluster.basePort + 1;
    const squatter = createServer().listen(port, '127.0.0.1');
    await once(squatter, 'listening');
    try {
      await rejects(run(), new RegExp(`needs 127.0.0.1:${port}, which is in use`));
      const other = `--dir=${path.join(root, 'other')}`;
      await rejects(run(other, `--base-port=${port}`), /is in use/);
      expect((await run(other)).cluster.basePort).not.to.equal(first.cluster.basePort);
    } finally {
      squatter.close();
    }
  });

  it('refuses a directory with other files, and an etcd that it lacks', async () => {
    await rejects(run(`--dir=${root}`), /did not make/);
    await rejects(run('--etcd-version=3.4.23'), { hint: /3.5.9, 3.5.16/ });
    await rejects(run('--etcd-version=3.2.21'), /outside the supported/);
  });
});
