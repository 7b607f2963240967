import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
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

  it('frees its own logs and no data that was set aside, and names the disk as the cause', async () => {
    await host.stop();
    const [oldLog, kept] = [`${volume}/etcd-manager/etcd.log.1`, `${volume}/data-trashcan/old/member/snap`];
    mkdirSync(kept, { recursive: true });
    for (const file of [oldLog, `${kept}/db`]) writeFileSync(file, Buffer.alloc(1 << 16));
    fill('ballast');
    host.start();
    await cluster.until('the member to serve', ({ members }) => members[0]?.healthy);
    // The log has room for more than the database has, at this start or any later one.
    const large = { key: Buffer.from('/large'), value: Buffer.alloc(1 << 20, 'x') };
    const write = () => host.client().raw.kv.put(large, { deadline: Date.now() + 10_000 });
    while (await write().catch(() => false));
    const { advice } = await cluster.until(
      'the cause',
      ({ waitingFor }) => waitingFor.includes('its disk is full') && !existsSync(oldLog),
    );
    expect(advice.join()).to.include('enlarge the volume').and.not.include('etcd-manager-ctl');
    rmSync(`${volume}/ballast`);
    await cluster.untilHealthy();
    expect(existsSync(`${kept}/db`)).to.equal(true);
  });
});
