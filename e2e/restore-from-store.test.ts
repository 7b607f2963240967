import { createHash } from 'node:crypto';
import { cpSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { keyEntries } from '../src/snapshot/keys.js';
import { collect, KOPS_FIXTURES, KOPS_NAMES } from '../test/archive/workbench.js';
import { needs } from '../test/parts/needs.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { until } from './harness/until.js';

const [QUEUED] = KOPS_NAMES;

function rowsOf(file: string, backup: string) {
  return readFileSync(path.join(KOPS_FIXTURES, file), 'utf8')
    .split('\n')
    .filter((line) => line.startsWith(backup))
    .map((line) => line.split('\t').slice(1));
}

/** Read at the revision that the restore began with, since a short lease may have run out by now. */
async function expectKeysOf(backup: string, cluster: TestCluster) {
  const { lastOutcome } = await cluster.until(
    'the restore',
    ({ lastOutcome }) => lastOutcome?.result === 'done',
  );
  const revision = BigInt(/started at revision (\d+)/.exec(lastOutcome.message)[1]);
  for (const host of cluster.hosts) {
    const entries = await until('a read', () => collect(keyEntries({ client: host.client(), revision })));
    const sums = entries.map(({ key, value }) => [
      String(key),
      createHash('sha256').update(value).digest('hex'),
    ]);
    expect(sums).to.have.deep.members(rowsOf('store-keys.tsv', backup)).and.not.be.empty;
    const facts = entries.map((it) => [
      it.key,
      it.createRevision,
      it.modRevision,
      it.version,
      it.lease.toString(16),
    ]);
    expect(facts.map((row) => row.map(String))).to.have.deep.members(rowsOf('store-keymeta.tsv', backup));
  }
}

describe("new hosts with a store that kOps' etcd-manager wrote", function () {
  needs('etcd 3.4.23');
  this.timeout(300_000);
  const create = useClusters();

  it('run its queued command, and hold exactly the keys and leases of that backup', async () => {
    const cluster = await create();
    cpSync(path.join(KOPS_FIXTURES, 'store'), cluster.storeDir, { recursive: true });
    await cluster.start();
    await expectKeysOf(QUEUED, cluster);
    await until(
      'the command to go',
      async () => !(await cluster.ctl('list-commands')).stdout.includes(QUEUED),
    );
  });
});
