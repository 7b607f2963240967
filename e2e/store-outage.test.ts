import { expect } from 'chai';
import { startMinio } from '../test/parts/minio.js';
import { etcdVersion, needs } from '../test/parts/needs.js';
import { refuse, startS3Front } from '../test/store/s3-front.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { CTL, run } from './harness/programs.js';
import { untilShown } from './harness/shown.js';
import { until } from './harness/until.js';

const FAULTS = {
  refuses: (_request, response) => refuse(response, 403, 'AccessDenied'),
  fails: (_request, response) => refuse(response, 500, 'InternalError'),
  hangs: () => true,
};

describe('a member that restarts while the store', function () {
  needs('minio', 'etcd 3.4', 'etcd 3.5');
  this.timeout(300_000).bail(true);
  const create = useClusters({ per: 'suite' });
  let clusters: TestCluster[];
  let minio, front;

  // Lone members, since those have no peer to learn from and are the likeliest to start afresh.
  before(async () => {
    minio = await startMinio();
    front = await startS3Front(minio.endpoint);
    const env = { ...minio.env, S3_ENDPOINT: front.endpoint };
    const bucket = await minio.bucket();
    const start = async (series: string) =>
      (
        await create({ hosts: 1, version: etcdVersion(series), env, storeUrl: `s3://${bucket}/${series}` })
      ).start();
    clusters = await Promise.all(['3.4', '3.5'].map(start));
  });
  after(async () => {
    front?.stop();
    await minio?.stop();
  });

  for (const [fault, intercept] of Object.entries(FAULTS)) {
    it(`${fault} serves from its disk on etcd 3.4 and 3.5, and calls the store unreachable`, async () => {
      const writers = clusters.map((cluster) => cluster.writer({ everyMs: 100 }));
      await Promise.all(writers.map((writer) => writer.progress()));
      front.intercept = intercept;
      await Promise.all(
        clusters.map(async (cluster, index) => {
          const [host] = cluster.hosts;
          await host.powerOff();
          host.start();
          await writers[index].verify();
          const status = await cluster.until(
            'a leader',
            ({ leader, members }) => leader && members[0].healthy,
          );
          expect(status.store.reachable).to.equal(false);
          expect(status.spec.memberCount).to.equal(1);
          expect(status.health).to.equal('degraded');
          expect(status.summary).to.include('the store is unreachable');
          expect(status.warnings.join()).not.to.include('missing from the store');
        }),
      );
    });
  }

  it('still hangs, starts a killed etcd again, and gives its status with the daemon or without', async () => {
    const [, cluster] = clusters;
    const [host] = cluster.hosts;
    const writer = cluster.writer({ everyMs: 100 });
    await writer.progress();
    const pid = host.etcdPid();
    process.kill(pid, 'SIGKILL');
    await until('another etcd', () => (host.etcdPid() ?? pid) !== pid);
    await writer.verify();
    await untilShown(cluster, 3, 'the store is unreachable');
    await host.stop('SIGUSR2');
    const onHost = ['status', `--runtime-dir=${cluster.dir}/run-${host.name}`];
    await until('the status without a daemon', async () => {
      const { code, stdout } = await run(CTL, onHost, { env: cluster.env });
      expect(stdout.replace(/\s+/g, ' '))
        .to.include('etcd serves on etcd-a')
        .and.include('the store did not answer');
      expect(code).to.equal(3);
      return true;
    });
    host.start();
  });

  it('was out finds it again unaided, and has logged nothing but its own lines', async () => {
    front.intercept = () => false;
    for (const cluster of clusters) {
      await cluster.until('the store', ({ store, waitingFor }) => store.reachable && !waitingFor);
      expect(cluster.hosts[0].log()).to.match(/^(\S+Z [A-Z]+ .*\n)+$/);
    }
  });
});
