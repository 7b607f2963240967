import { spawnSync } from 'node:child_process';
import { expect } from 'chai';
import { samplesOf } from '../test/daemon/monitoring/readings.js';
import { useClusters } from './harness/cluster.js';
import { CLEAN_ENV, DAEMON } from './harness/programs.js';
import { until } from './harness/until.js';

const PORT = 3990;

async function get(host, page) {
  const response = await fetch(`http://${host.address}:${PORT}${page}`, {
    signal: AbortSignal.timeout(30_000),
  });
  return { status: response.status, text: await response.text() };
}

/** By name without the prefix, and by labels without the cluster's. */
async function scrape(host) {
  const samples = [...samplesOf((await get(host, '/metrics')).text)];
  const short = (series) => series.replace(/^etcd_manager_|,?etcd_cluster="etcd"/g, '').replace('{}', '');
  return Object.fromEntries(samples.map(([series, value]) => [short(series), value]));
}

const untilScraped = (host, what, check) =>
  until(what, () => scrape(host).then((metrics) => check(metrics) && metrics));

describe('the metrics port', function () {
  this.timeout(300_000);
  const create = useClusters({ per: 'suite' });
  let cluster;

  before(async () => {
    cluster = await create({ flags: [`--etcd-manager-metrics-port=${PORT}`] });
    for (const host of cluster.hosts) host.flags.push(`--metrics-address=${host.address}`);
  });

  it('is alive and not ready before there is a cluster', async () => {
    const host = cluster.hosts[0].start();
    const metrics = await untilScraped(host, 'a volume', (m) => m.has_volume);
    expect(metrics)
      .to.include({ has_leader: 0, ready: 0 })
      .and.not.have.any.keys('db_size_bytes', 'cluster_epoch');
    expect(await get(host, '/healthz')).to.include({ status: 200 });
    expect(await get(host, '/readyz?verbose')).to.deep.equal({
      status: 503,
      text: 'this host holds no member\n',
    });
    expect(await get(host, '/')).to.include({ status: 404 });
  });

  it('keeps a second daemon from starting on it, and says why', () => {
    const { status, stderr } = spawnSync(DAEMON, cluster.hosts[0].args, { env: CLEAN_ENV, encoding: 'utf8' });
    expect(status).to.equal(1);
    expect(stderr).to.match(/cannot serve metrics: .*EADDRINUSE[^]*--etcd-manager-metrics-port/);
  });

  it('is not needed to stop a second daemon, which prints only that the gRPC port is busy', () => {
    const args = cluster.hosts[0].args.filter((arg) => !/^--(etcd-manager-)?metrics-|^--log-level/.test(arg));
    const { status, stderr } = spawnSync(DAEMON, args, { env: CLEAN_ENV, encoding: 'utf8' });
    expect(status).to.equal(1);
    expect(stderr).to.match(/^error: cannot listen on \S+ address already in use/m);
    expect(stderr).not.to.match(/No address added|stopping/);
  });

  it('shows the cluster, its backups and each host', async () => {
    await cluster.start();
    const { members } = await cluster.until(
      'a backup, and a report from each host',
      ({ backups, members }) => backups?.newest && members.every((member) => member.certificateExpiry),
    );
    for (const host of cluster.hosts) {
      await until('readiness', async () => (await get(host, '/readyz')).status === 200);
      const metrics = await untilScraped(host, 'a member', (m) => m.ready && m.volume_size_bytes);
      expect(metrics.db_size_bytes).to.be.within(1, metrics.db_quota_bytes);
      expect(metrics.volume_free_bytes).to.be.within(1, metrics.volume_size_bytes);
      const expiries = Object.keys(metrics).filter((name) => name.startsWith('certificate_expiry'));
      const { certificateExpiry } = members.find(({ name }) => name === host.name);
      expect(Math.min(...expiries.map((name) => metrics[name]))).to.be.closeTo(
        Date.parse(certificateExpiry) / 1000,
        1,
      );
    }
    const all = await until('one leader and one daemon on duty', async () => {
      const all = await Promise.all(cluster.hosts.map(scrape));
      const one = (name) => all.filter((metrics) => metrics[name]).length === 1;
      return one('cluster_health{state="healthy"}') && one('backup_last_success_timestamp_seconds') && all;
    });
    expect(all.find((metrics) => metrics.is_leader)).to.include({
      cluster_members_wanted: 3,
      store_reachable: 1,
      'cluster_member_healthy{member="etcd-b",role="voter"}': 1,
    });
    // If the duty passes on during the first backup, there is a second.
    await until('the time of the newest backup', async () => {
      const { archivist, newestTime } = (await cluster.status()).backups;
      const metrics = await scrape(cluster.host(archivist));
      expect(metrics).to.include({ has_backup_duty: 1 });
      return expect(metrics.backup_last_success_timestamp_seconds).to.be.closeTo(
        Date.parse(newestTime) / 1000,
        1,
      );
    });
  });

  it('answers while its peers and every etcd hang, and drops what it knew as the leader', async () => {
    const host = await cluster.leader();
    for (const each of cluster.hosts) {
      process.kill(each.etcdPid(), 'SIGSTOP');
      if (each !== host) each.daemon.kill('SIGSTOP');
    }
    const metrics = await untilScraped(host, 'the outage to show', (m) => !m.has_leader && !m.ready);
    expect(metrics).to.include({ is_leader: 0, etcd_running: 1 }).and.not.have.any.keys('cluster_epoch');
    expect(await get(host, '/readyz')).to.include({ status: 503 });
    expect(await get(host, '/healthz')).to.include({ status: 200 });
  });
});
