import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { expect } from 'chai';
import { StatusServiceService as STATUS } from '../src/generated/etcdmanager/v1/status.js';
import { etcdVersion, needs, partPath } from '../test/parts/needs.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { run } from './harness/programs.js';
import { untilShown } from './harness/shown.js';
import { until } from './harness/until.js';
import type { Writer } from './harness/writer.js';

/** Two of the leader's slow ticks. `IDLE_SECONDS=600` tells the long story. */
const IDLE_MS = Number(process.env.IDLE_SECONDS ?? 11) * 1000;

for (const series of ['3.4', '3.5']) {
  describe(`what a cluster on etcd ${series} says of itself`, function () {
    needs(`etcd ${series}`);
    this.timeout(300_000 + IDLE_MS).bail(true);
    const create = useClusters({ per: 'suite' });
    let cluster: TestCluster;
    let writer: Writer;
    const watched: string[] = [];

    /** Gives a function that returns what the daemons have logged since now. */
    function mark() {
      const lengths = cluster.hosts.map((host) => host.log().length);
      return () =>
        cluster.hosts.flatMap((host, i) => host.log().slice(lengths[i]).split('\n').filter(Boolean));
    }

    /** A busy machine may cost an election, which is news. A daemon that chatters never gets through this. */
    const untilSilentFor = (ms: number) =>
      until('silence', async () => {
        const logged = mark();
        await delay(ms);
        expect(logged()).to.eql([]);
        return true;
      });
    const untilWatched = (health: string) =>
      until(`the watch to say ${health}`, () => watched.at(-1) === health);

    before(async () => {
      cluster = await (await create({ version: etcdVersion(series) })).start();
      writer = cluster.writer({ everyMs: 250 });
      await cluster.until(
        'the first backup',
        ({ backups, journal }) => backups?.newest && journal?.restorableTo,
      );
    });

    it('is nothing while it idles', () => untilSilentFor(IDLE_MS));

    it('is a warning once a peer stops, and then nothing again', async () => {
      const channel = cluster.hosts[0].channel();
      const watching = new AbortController();
      cluster.onClose(() => (watching.abort(), channel.close()));
      void (async () => {
        for await (const { health } of channel.stream(STATUS.watchStatus, { local: false }, watching))
          if (health !== watched.at(-1)) watched.push(health);
      })().catch((error) => watched.push(error.message));
      await untilWatched('healthy');

      const logged = mark();
      await cluster.host('etcd-c').powerOff();
      await until('a line about it', () => logged().some((line) => /WARN.*etcd-c/.test(line)));
      await untilShown(cluster, 3, 'bring etcd-c back');
      await untilWatched('degraded');
      await untilSilentFor(IDLE_MS / 2);
      await writer.verify(cluster.hosts.slice(0, 2).map((host) => host.client()));
    });

    // The rest is the daemon's alone, whatever etcd it runs.
    if (series !== '3.5') return;

    it('is whom it waits for, with no quorum and no leader', async () => {
      await cluster.host('etcd-b').powerOff();
      await cluster.until('no leader', ({ leader, health }) => !leader && health === 'unavailable');
      await untilShown(cluster, 4, 'bring etcd-b and etcd-c back');
      await untilWatched('unavailable');
    });

    describe('to a stock gRPC client', () => {
      needs('grpcurl');

      it('is the same, through reflection, and that the daemon itself is well', async () => {
        const tls = Object.entries({ cacert: 'ca', cert: 'cert', key: 'key' }).map(([flag, part]) => {
          const file = path.join(cluster.dir, `admin.${part}`);
          writeFileSync(file, cluster.adminCredentials[part]);
          return `-${flag}=${file}`;
        });
        const grpcurl = async (what: string) => {
          const ran = await run(partPath('grpcurl', 'grpcurl'), [...tls, cluster.hosts[0].endpoint, what]);
          expect(ran.code, ran.stderr).to.equal(0);
          return ran.stdout;
        };
        expect(await grpcurl('describe'))
          .to.include('rpc WatchStatus')
          .and.include('service AdminService');
        expect(await grpcurl('list')).to.include('etcdmanager.v1.StatusService');
        expect(JSON.parse(await grpcurl('grpc.health.v1.Health/Check'))).to.eql({ status: 'SERVING' });
        expect(JSON.parse(await grpcurl('etcdmanager.v1.StatusService/GetStatus'))).to.include({
          health: 'unavailable',
        });
      });
    });
  });
}
