import { once } from 'node:events';
import { spawn } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  writeFileSync,
} from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { DaemonChannel } from '../src/api/channel.js';
import { StatusServiceService as STATUS } from '../src/generated/etcdmanager/v1/status.js';
import { EtcdClient } from '../src/etcd/client.js';
import { reachPeerPorts } from '../src/etcd/peer-port.js';
import { AUTHORITY_NAMES, authorityFiles, loadAuthority } from '../src/pki/authority.js';
import { selfSign } from '../src/pki/issue.js';
import { opensslCa } from '../test/pki/openssl-cas.js';
import { fails } from '../test/store/contract.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { PORTS, type TestHost } from './harness/host.js';
import { until } from './harness/until.js';
import { Writer } from './harness/writer.js';

describe('settings that change under a running cluster', function () {
  this.timeout(400_000).bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let writer: Writer;

  function clientAt(host: TestHost, port: number) {
    const tls = { ...cluster.etcdCredentials, serverName: host.name };
    const client = new EtcdClient({ url: `https://${host.address}:${port}`, tls });
    cluster.onClose(() => client.close());
    return client;
  }

  async function reload(flags = cluster.hosts[0].flags) {
    await Promise.all(cluster.hosts.map((host) => host.stop('SIGUSR2')));
    for (const host of cluster.hosts) Object.assign(host, { flags }).start();
  }

  it('are refused with the reason where they cannot take effect, and etcd serves on', async () => {
    cluster = await (await create()).start();
    const [, , c] = cluster.hosts;
    const pid = c.etcdPid();
    const [blank, foreign] = ['blank', 'foreign'].map((name) => path.join(cluster.dir, name));
    mkdirSync(blank);
    cpSync(cluster.pkiDir, foreign, { recursive: true });
    opensslCa(path.join(foreign, 'etcd-peers-ca'), 'P-256');
    await c.stop('SIGUSR2');
    for (const [flag, reason] of [
      ['--etcd-insecure', '--etcd-insecure cannot change'],
      [`--data-dir=${blank}`, `an etcd (pid ${pid}) runs on etcd-c's peer port`],
      [`--pki-dir=${foreign}`, 'the running etcd rejects the certificates'],
    ]) {
      c.flags = [flag];
      const [exit] = await once(c.start().daemon, 'exit');
      expect(exit, flag).to.be.above(0);
      expect(c.log().replace(/\s+/g, ' ')).to.include(reason);
    }
    c.flags = [];
    await cluster.start();
    await reload(['--cluster-name=other']);
    await cluster.until('the reason', ({ advice }) => advice.join().includes('or --cluster-name'));
    await reload([]);
    await cluster.untilHealthy();
    expect(c.etcdPid()).to.equal(pid);
  });

  it('stop at the first member whose new peer URL leads nowhere', async () => {
    const pids = cluster.hosts.map((host) => host.etcdPid());
    const nowhere = `https://${cluster.newAddress()}:${PORTS.peer}`;
    await reload([`--peer-urls=${nowhere}`]);
    await cluster.until('the reason', (status) => status.waitingFor.includes(`${nowhere} is out of reach`));
    const unmoved = cluster.hosts.filter((host) => pids.includes(host.etcdPid()));
    expect(unmoved).to.have.length(2);
    expect((await unmoved[0].client().members()).flatMap(({ peerUrls }) => peerUrls)).not.to.include(nowhere);
  });

  it('move the client port and the peer port, on every host at once, and lose no write', async () => {
    const clients = [PORTS.client, 4002].flatMap((port) => cluster.hosts.map((host) => clientAt(host, port)));
    writer = new Writer(() => clients, { everyMs: 150 });
    cluster.onClose(() => writer.stop());
    const restarts = () => cluster.hosts.map((host) => host.log().split(/ stopped etcd$/m).length);
    const before = restarts();
    await reload(['--client-urls=https://__address__:4002', '--peer-urls=https://__address__:2390']);
    const moved = clients.slice(3);
    await cluster.until(
      'the end of the roll',
      async ({ health, waitingFor, pending }) => {
        const listed = (await moved[0].members()).flatMap(({ peerUrls }) => peerUrls);
        for (const { address } of cluster.hosts)
          await fails(reachPeerPorts([`https://${address}:${PORTS.peer}`]), 'failed', 'is out of reach');
        return (
          health === 'healthy' &&
          !waitingFor &&
          pending.length === 0 &&
          listed.every((url) => url.endsWith(':2390'))
        );
      },
      { timeoutMs: 180_000 },
    );
    await writer.verify(moved);
    expect(
      restarts().map((count, at) => count - before[at]),
      'restarts',
    ).to.eql([2, 2, 2]);
  });

  it('bring the cluster back once its expired CAs are signed again with their keys', async () => {
    const names = AUTHORITY_NAMES.slice(1);
    const keys = await Promise.all(
      names.map(async (name) => (await loadAuthority(cluster.pkiDir, name, Date.now())).key),
    );
    const sign = (validityMs: number) =>
      names.forEach((name, at) =>
        writeFileSync(
          authorityFiles(cluster.pkiDir, name).certFile,
          selfSign(name, keys[at], { nowMs: Date.now(), validityMs }).toString(),
        ),
      );
    // No daemon starts with a CA that has expired, so each etcd is started by hand as its daemon would have started it.
    const starts = cluster.hosts
      .map((host) => host.etcdPid())
      .map((pid) => {
        const read = (file) => readFileSync(`/proc/${pid}/${file}`, 'utf8').split('\0').filter(Boolean);
        const env = Object.fromEntries(read('environ').map((entry) => entry.split(/=(.*)/s, 2)));
        return { command: read('cmdline'), env, cwd: readlinkSync(`/proc/${pid}/cwd`) };
      });
    await Promise.all(cluster.hosts.map((host) => host.powerOff()));
    for (const {
      command: [program, ...args],
      env,
      cwd,
    } of starts) {
      for (const [at, file] of [env.ETCD_PEER_TRUSTED_CA_FILE, env.ETCD_TRUSTED_CA_FILE].entries())
        writeFileSync(
          file,
          selfSign(names[at], keys[at], { nowMs: Date.now() - 60_000, validityMs: 1000 }).toString(),
        );
      spawn(program, args, { env, cwd, stdio: 'ignore' });
    }
    await until('each etcd to listen', () =>
      reachPeerPorts(cluster.hosts.map(({ address }) => `https://${address}:2390`)).then(() => true),
    );
    sign(400 * 86_400_000);
    await reload();
    await cluster.until(
      'a healthy cluster',
      ({ health, waitingFor }) => health === 'healthy' && !waitingFor,
      { timeoutMs: 180_000 },
    );
    expect(cluster.hosts.map((host) => host.log()).join()).to.include(
      'which does not serve and runs with earlier settings or CAs',
    );
    for (const host of cluster.hosts) expect(await writer.lostOn(clientAt(host, 4002))).to.eql([]);
  });

  it("move the store and the daemons' port, and switch their TLS off, with no restart of etcd", async () => {
    const pids = cluster.hosts.map((host) => host.etcdPid());
    const store = path.join(cluster.dir, 'new-store');
    mkdirSync(store);
    const peers = cluster.hosts.map(({ name, address }) => `${name}=${address}`).join();
    const [{ address, flags }] = cluster.hosts;
    await reload([...flags, `--backup-store=${store}`, '--insecure', '--grpc-port=3997', `--peers=${peers}`]);
    await until('a healthy cluster with a backup in the new store', async () => {
      const channel = new DaemonChannel({ endpoint: `${address}:3997`, tls: undefined });
      const { health } = await channel
        .call(STATUS.getStatus, { local: false }, { timeoutMs: 15_000 })
        .finally(() => channel.close());
      return (
        health === 'healthy' &&
        readdirSync(store).some((name) => existsSync(path.join(store, name, '_etcd_backup.meta')))
      );
    });
    expect(cluster.hosts.map((host) => host.etcdPid())).to.eql(pids);
  });

  it("leave etcd alone under another member's name, or one that is no member's", async () => {
    const [a, , c] = cluster.hosts;
    const pid = c.etcdPid();
    await c.stop('SIGUSR2');
    c.flags = [...c.flags, `--name=${a.name}`];
    c.start();
    await until('the refusal', () => !c.isUp);
    expect(c.log()).to.include(`holds the data of ${c.name}, not of ${a.name}`);
    c.flags = [...c.flags, '--name=etcd-z', `--peers=etcd-z=${c.address}`];
    c.start();
    await until('the reason', () => c.log().includes('has no member called etcd-z'));
    expect(c.etcdPid()).to.equal(pid);
  });
});
