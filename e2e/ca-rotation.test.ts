import { X509Certificate } from 'node:crypto';
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { EtcdClient } from '../src/etcd/client.js';
import { StatusServiceService } from '../src/generated/etcdmanager/v1/status.js';
import { AUTHORITY_NAMES } from '../src/pki/authority.js';
import { operatorCredentials } from '../src/pki/operator-credentials.js';
import { readCertificates, type Credentials } from '../src/pki/pem.js';
import { readRecord } from '../src/store/record-object.js';
import { toJson } from '../src/runtime/json.js';
import { ask } from './harness/changes.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { peerCredentials, servedCertificate } from './harness/fresh-connection.js';
import { PORTS } from './harness/host.js';
import { CTL, run } from './harness/programs.js';
import { Writer } from './harness/writer.js';

const refused = (attempt: Promise<unknown>) =>
  attempt.then(
    () => false,
    () => true,
  );

const rotate = (cluster: TestCluster, ...flags: string[]) => ask(cluster, ['certs', 'rotate-ca', ...flags]);

/** Like etcd's own client, it takes a write that one member cannot serve to the next. It fails if none can. */
class FailoverClient {
  #members: EtcdClient[] = [];
  readonly #opened: EtcdClient[] = [];
  readonly raw = { kv: { put: (request) => this.#put(request) } };

  constructor(private readonly cluster: TestCluster) {
    cluster.onClose(() => this.#opened.forEach((client) => client.close()));
  }

  use(credentials: Credentials): this {
    this.#members = this.cluster.hosts.map(
      ({ clientUrl, name }) => new EtcdClient({ url: clientUrl, tls: { ...credentials, serverName: name } }),
    );
    this.#opened.push(...this.#members);
    return this;
  }

  async #put(request) {
    const members = this.#members;
    for (let left = members.length; ; left -= 1) {
      try {
        return await members[0].raw.kv.put(request);
      } catch (error) {
        if (left === 1) throw error;
        members.push(members.shift());
      }
    }
  }
}

describe('rotating every CA', function () {
  this.timeout(300_000);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;
  let client: FailoverClient;
  let writer: Writer;
  let pkiDirs: string[];
  let watched: string;
  let old: { etcd: Credentials; admin: Credentials; peer: Credentials; bundles: string[][] };

  /** The fingerprints in each CA's file, which must be the same on every host. */
  async function bundles(): Promise<string[][]> {
    const read = async (dir: string, name: string) =>
      (await readCertificates(path.join(dir, `${name}.crt`))).map(({ fingerprint256 }) => fingerprint256);
    const all = await Promise.all(
      pkiDirs.map((dir) => Promise.all(AUTHORITY_NAMES.map((name) => read(dir, name)))),
    );
    for (const other of all) expect(other).to.deep.equal(all[0]);
    return all[0];
  }

  before(async () => {
    cluster = await create();
    watched = path.join(cluster.dir, 'apiserver.crt');
    writeFileSync(watched, cluster.etcdCredentials.cert);
    pkiDirs = cluster.hosts.map((host, index) => {
      if (index === 0) return cluster.pkiDir;
      const dir = path.join(cluster.dir, `pki-${host.name}`);
      cpSync(cluster.pkiDir, dir, { recursive: true });
      host.flags.push(`--pki-dir=${dir}`);
      return dir;
    });
    cluster.hosts[1].flags.push(`--watch-cert=${watched}`);
    await cluster.start();
    const peer = peerCredentials(cluster.hosts[0]);
    old = { etcd: cluster.etcdCredentials, admin: cluster.adminCredentials, peer, bundles: await bundles() };
    client = new FailoverClient(cluster).use(old.etcd);
    writer = new Writer(() => [client as unknown as EtcdClient]);
    cluster.onClose(() => writer.stop());
  });

  it('has every member trust both, and then waits with the old clients still served', async () => {
    const ran = await rotate(cluster);
    expect(ran.code, ran.stderr).to.equal(0);
    expect(ran.stdout).to.include('--finish');
    expect((await bundles()).map((bundle) => bundle.slice(0, -1))).to.deep.equal(old.bundles);
    await cluster.until('the hold', ({ waitingFor }) => waitingFor.includes('waits for its clients'));
    for (const host of cluster.hosts) await servedCertificate(host, PORTS.client, old.etcd);
    expect(toJson(await readRecord(cluster.store))).not.to.include('PRIVATE KEY');
  });

  it('will not finish while a watched client has an old certificate', async () => {
    const ran = await rotate(cluster, '--finish');
    expect(ran.code).to.equal(1);
    expect(ran.stderr).to.include(`${watched} on etcd-b would stop working`);
  });

  it('finishes under another leader, and shuts out all that is old', async () => {
    const issued = await run(CTL, [
      'certs',
      'issue',
      `--pki-dir=${cluster.pkiDir}`,
      '--role=etcd-client',
      '--name=new',
      `--out-dir=${cluster.dir}`,
    ]);
    expect(issued.code, issued.stderr).to.equal(0);
    const [ca, cert, key] = ['new-ca.crt', 'new.crt', 'new.key'].map((file) =>
      readFileSync(path.join(cluster.dir, file)),
    );
    writeFileSync(watched, cert);
    client.use((cluster.etcdCredentials = { ca, cert, key }));
    cluster.adminCredentials = await operatorCredentials(cluster.pkiDir);
    const leader = await cluster.leader();
    await leader.stop('SIGUSR2');
    await cluster.leader();
    leader.start();
    await cluster.until(
      'the hold',
      ({ waitingFor, health }) => health === 'healthy' && waitingFor.includes('waits for its clients'),
    );

    const ran = await rotate(cluster, '--finish');
    expect(ran.code, ran.stderr).to.equal(0);
    await cluster.untilHealthy();
    for (const [index, bundle] of (await bundles()).entries()) {
      expect(bundle).to.have.length(1);
      expect(bundle).not.to.deep.equal(old.bundles[index]);
    }
    expect(pkiDirs.flatMap((dir) => readdirSync(dir)).filter((file) => file.includes('.next.'))).to.be.empty;

    // Each of these trusts the new CA, so it is the server that refuses.
    const peer = peerCredentials(cluster.hosts[0]);
    for (const host of cluster.hosts) {
      const served = await servedCertificate(host, PORTS.client, cluster.etcdCredentials);
      expect(served.issuer.CN).to.equal(new X509Certificate(cert).issuer.replace('CN=', ''));
      await servedCertificate(host, PORTS.peer, peer);
      expect(await refused(servedCertificate(host, PORTS.client, { ...old.etcd, ca }))).to.equal(true);
      expect(await refused(servedCertificate(host, PORTS.peer, { ...old.peer, ca: peer.ca }))).to.equal(true);
      const channel = host.channel({ ...old.admin, ca: cluster.adminCredentials.ca });
      const asked = channel.call(StatusServiceService.getTime, {}, { timeoutMs: 15_000 });
      expect(await refused(asked.finally(() => channel.close()))).to.equal(true);
    }
  });

  it('has failed no write, and lost none', async () => {
    await writer.verify(cluster.hosts.map((host) => host.client()));
    expect(writer.failures).to.equal(0);
  });
});
