import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { EtcdClient } from '../src/etcd/client.js';
import { scriptsOf } from '../test/docs/code-blocks.js';
import { needs, partPath } from '../test/parts/needs.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { PORTS } from './harness/host.js';
import { CLEAN_ENV, CTL } from './harness/programs.js';
import { until } from './harness/until.js';

const [IN_PLACE] = scriptsOf('leaving.md', 'On the same hosts', { $PORT: String(PORTS.client) });
const [FROM_SNAPSHOT] = scriptsOf('leaving.md', 'On other hosts');

describe('leaving for plain etcd by the documented steps', function () {
  needs('etcdutl');
  this.timeout(180_000);
  const createCluster = useClusters({ per: 'suite' });
  let cluster: TestCluster, bin;

  function shell(script: string, variables = {}) {
    const env = { ...CLEAN_ENV, PATH: `${bin}:${CLEAN_ENV.PATH}`, ...variables };
    const child = spawn('sh', ['-ec', script], { env, cwd: cluster.dir, stdio: 'ignore' });
    cluster.onClose(() => child.kill('SIGKILL') && once(child, 'exit'));
    return child;
  }

  before(async () => {
    cluster = await (await createCluster()).start();
    bin = path.join(cluster.dir, 'bin');
    mkdirSync(bin);
    symlinkSync(CTL, path.join(bin, 'etcd-manager-ctl'));
    for (const name of ['etcd', 'etcdutl']) symlinkSync(partPath(name, name), path.join(bin, name));
  });

  it('serves every key from a downloaded snapshot', async () => {
    const writer = cluster.writer();
    await writer.progress();
    await writer.stop();
    const onHost = FROM_SNAPSHOT.replaceAll('etcd-manager-ctl', '$& --runtime-dir=run-etcd-a');
    expect(await once(shell(onHost), 'exit')).to.eql([0, null]);
    const host = `http://${cluster.newAddress()}`;
    const urls = '--listen-client-urls "$URL" --advertise-client-urls "$URL" --listen-peer-urls "$PEER"';
    shell(`exec etcd --data-dir restored ${urls}`, { URL: `${host}:2379`, PEER: `${host}:2380` });
    const client = new EtcdClient({ url: `${host}:2379` });
    expect(await writer.lostOn(client).finally(() => client.close())).to.eql([]);
  });

  it('goes on with the same data directories, one host at a time, and loses no write', async () => {
    const writer = cluster.writer();
    expect((await cluster.ctl('pause')).code).to.equal(0);
    for (const host of cluster.hosts) {
      await host.stop();
      expect(host.etcdPid()).to.equal(undefined);
      shell(IN_PLACE, { VOLUME: host.dataDir, NAME: host.name, ADDRESS: host.address, HOST: host.address });
      await until('stock etcd to serve', () => host.client().linearizableRevision({ timeoutMs: 2000 }));
      await writer.progress();
    }
    await writer.verify();
  });
});
