import { createHash } from 'node:crypto';
import { cpSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { keyEntries } from '../src/backup/keys.js';
import { FileStore } from '../src/store/file-store.js';
import { collect, KOPS_FIXTURES, KOPS_NAMES } from '../test/backup/workbench.js';
import { startMinio } from '../test/parts/minio.js';
import { needs } from '../test/parts/needs.js';
import { startS3Front } from '../test/store/s3-front.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { ctlJson } from './harness/restoring.js';
import { until } from './harness/until.js';

const [QUEUED, LATER] = KOPS_NAMES;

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
  this.timeout(300_000).bail(true);

  describe('in a directory', () => {
    const create = useClusters({ per: 'suite' });
    let cluster: TestCluster;

    it('run its queued command, and hold exactly the keys and leases of that backup', async () => {
      cluster = await create();
      cpSync(path.join(KOPS_FIXTURES, 'store'), cluster.storeDir, { recursive: true });
      await cluster.start();
      await expectKeysOf(QUEUED, cluster);
      await until(
        'the command to go',
        async () => !(await cluster.ctl('list-commands')).stdout.includes(QUEUED),
      );
    });

    it('say whom a restore waits for while two of them are down, and let it be cancelled', async () => {
      const [, ...down] = cluster.hosts;
      await Promise.all(down.map((host) => host.powerOff()));
      const { epoch } = await cluster.until('the outage', ({ leader }) => !leader);
      const restoring = cluster.ctl('restore', 'latest', '--yes');
      const waits = cluster.until(
        'the wait',
        ({ operation, waitingFor }) => operation && waitingFor.includes('etcd-b and etcd-c'),
      );
      expect(
        await Promise.race([waits.then(() => ''), restoring.then(({ stderr }) => `ended: ${stderr}`)]),
      ).to.equal('');
      await ctlJson(cluster, 'cancel', '--yes');
      const { code, stdout } = await restoring;
      expect(stdout).to.include('cancelled');
      expect(code).to.equal(1);
      expect((await (await cluster.start()).status()).epoch).to.equal(epoch);
    });
  });

  describe('in a bucket', () => {
    needs('minio');
    const create = useClusters();
    let minio, front;
    after(async () => {
      front?.stop();
      await minio?.stop();
    });

    it('give up a download that stalls and name the phase, and succeed when asked again', async () => {
      minio = await startMinio();
      front = await startS3Front(minio.endpoint);
      const env = { ...minio.env, S3_ENDPOINT: front.endpoint };
      const cluster = await create({ hosts: 1, env, storeUrl: `s3://${await minio.bucket()}/main` });
      const theirs = new FileStore(path.join(KOPS_FIXTURES, 'store'));
      for await (const { key } of theirs.list(LATER))
        await cluster.store.put(key, (await theirs.get(key)).body);
      const { body } = await theirs.get(`${LATER}/etcd.backup.gz`);
      front.intercept = ({ url }, response) => {
        if (!url.includes('etcd.backup.gz')) return false;
        response.writeHead(200, { 'content-length': body.length }).write(body.subarray(0, 1000));
        return true;
      };
      cluster.hosts[0].start();
      await cluster.until('the choice', ({ leader, advice }) => leader && advice.join().includes('restore'));
      const stalled = await cluster.ctl('restore', 'latest', '--yes');
      expect(stalled.stdout.replace(/\s+/g, ' ')).to.match(
        /failed while staging: .*(stalled|no data|no answer)/,
      );
      expect(stalled.code).to.equal(1);
      expect(cluster.hosts[0].etcdPid()).to.be.undefined;

      front.intercept = () => false;
      await ctlJson(cluster, 'restore', 'latest', '--yes');
      await expectKeysOf(LATER, cluster);
    });
  });
});
