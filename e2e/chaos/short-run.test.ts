import { expect } from 'chai';
import { needs } from '../../test/parts/needs.js';
import { run } from '../harness/programs.js';

describe('a short chaos run', function () {
  this.timeout(540_000);
  needs('root', 'nftables', 'minio', 'etcd 3.4.23', 'etcd 3.5.16');

  it('loses no write, makes no second cluster, and ends healthy', async () => {
    const args = [
      '--import=tsx',
      'e2e/chaos/run.ts',
      '--seed=1575',
      '--faults=12',
      '--hosts=3',
      '--patience=400',
      '--operations=backup,upgrade',
    ];
    const { code, stdout, stderr } = await run(process.execPath, args, {
      env: { ...process.env, CI: 'true' },
      timeoutMs: 530_000,
    });
    expect(code, stdout + stderr).to.equal(0);
    expect(stdout).to.contain('passed 12 faults');
  });
});
