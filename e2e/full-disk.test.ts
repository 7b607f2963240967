import { spawnSync } from 'node:child_process';
import { readdirSync, rmSync, statfsSync } from 'node:fs';
import { expect } from 'chai';
import { hold, release } from '../test/aws-bed/machine.js';
import { needs } from '../test/parts/needs.js';
import { useClusters } from './harness/cluster.js';
import { until } from './harness/until.js';

describe('a member whose volume is full', function () {
  this.timeout(300_000);
  needs('root');
  const create = useClusters({ per: 'suite' });
  let cluster, host, volume;

  function fill(name) {
    spawnSync('dd', ['if=/dev/zero', `of=${volume}/${name}`, 'bs=1M']);
    expect(statfsSync(volume).bavail).to.equal(0);
  }

  before(async () => {
    cluster = await create({ hosts: 1, flags: ['--journal-interval=0'] });
    [host] = cluster.hosts;
    const holder = await hold(
      ['--mount', '--propagation=private'],
      `mount -n -t tmpfs -o size=200m tmpfs ${host.dataDir}`,
    );
    cluster.onClose(() => release(holder));
    host.wrapper = ['nsenter', `--mount=/proc/${holder.pid}/ns/mnt`, '--'];
    volume = `/proc/${holder.pid}/root${host.dataDir}`;
    await cluster.start();
  });

  it('is adopted by the next daemon, and backed up', async () => {
    const pid = host.etcdPid();
    await host.stop('SIGUSR2');
    fill('ballast');
    host.start();
    await cluster.until('the member to serve', ({ members, backups }) => members[0]?.healthy && backups);
    expect(host.etcdPid()).to.equal(pid);
    expect(await cluster.ctl('backup', 'create')).to.include({ code: 0 });
    await until('the log to name the file', () => /ENOSPC.*record\.json/.test(host.log()));
  });

  it('says why it cannot start without a certificate, and starts once there is room', async () => {
    await host.powerOff();
    rmSync(`${volume}/pki/${readdirSync(`${volume}/pki`)[0]}/peers/me.crt`);
    fill('more-ballast');
    host.start();
    await cluster.until('the cause', ({ members }) =>
      /etcd fails: cannot write .*ENOSPC/.test(members[0]?.state),
    );
    rmSync(`${volume}/ballast`);
    await cluster.untilHealthy();
  });
});
