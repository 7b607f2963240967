import { X509Certificate } from 'node:crypto';
import { copyFileSync, cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import http2 from 'node:http2';
import https from 'node:https';
import path from 'node:path';
import { expect } from 'chai';
import { AdminServiceService as ADMIN } from '../src/generated/etcdmanager/v1/admin.js';
import { DaemonServiceService as DAEMON_API } from '../src/generated/etcdmanager/v1/daemon.js';
import { StatusServiceService as STATUS } from '../src/generated/etcdmanager/v1/status.js';
import { authorityFiles, CLIENTS_CA, loadAuthority, MANAGER_CA, PEERS_CA } from '../src/pki/authority.js';
import { issueClientCertificate } from '../src/pki/client-certificate.js';
import { etcdTlsFiles } from '../src/pki/etcd-certificates.js';
import { issue, selfSign } from '../src/pki/issue.js';
import { ownFile } from '../src/pki/own-certificates.js';
import { readKey } from '../src/pki/pem.js';
import { clientNameOf, serverNameOf } from '../src/pki/roles.js';
import { isUnimplemented } from '../src/api/grpc-errors.js';
import { etcdVersion, needs } from '../test/parts/needs.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { overriding, PORTS, type TestHost } from './harness/host.js';
import { DAEMON, run } from './harness/programs.js';

const DAY_MS = 86_400_000;

/** Whether a new connection gets any HTTP answer. The server's own certificate is not at issue here. */
function isAnswered(host: string, port: number, { cert, key }: { cert?: Buffer; key?: Buffer }) {
  const tls = { cert, key, rejectUnauthorized: false, servername: 'test' };
  return new Promise<boolean>((resolve) => {
    const refused = () => resolve(false);
    if (port !== PORTS.grpc) {
      const options = { host, port, path: '/version', agent: false, ...tls };
      return https.get(options, (response) => resolve(Boolean(response.resume()))).on('error', refused);
    }
    const session = http2.connect(`https://${host}:${port}`, tls).on('error', refused);
    const request = session.request().on('response', () => resolve(true));
    request
      .on('error', refused)
      .on('close', refused)
      .on('close', () => session.destroy())
      .resume();
  });
}

function etcdFilesOf({ dataDir }: TestHost) {
  const pki = path.join(dataDir, 'pki');
  return etcdTlsFiles(path.join(pki, readdirSync(pki)[0]));
}

/** Gives the clients' CA other dates and keeps its key. */
async function redateClientsCa(pkiDir: string, fromMs: number, validityMs: number) {
  const { certFile, keyFile } = authorityFiles(pkiDir, CLIENTS_CA);
  const certificate = selfSign(CLIENTS_CA, await readKey(keyFile), { nowMs: fromMs, validityMs });
  writeFileSync(certFile, certificate.toString());
  return { certFile, date: new Date(certificate.validTo).toISOString().slice(0, 10) };
}

/** Replaces every certificate that the host's daemon issued with one that ended half an hour ago. */
async function expireCertificates(host: TestHost): Promise<string[]> {
  const { pkiDir } = host.cluster;
  const { peer, client } = etcdFilesOf(host);
  const signers = [
    [peer.certFile, PEERS_CA],
    [client.certFile, CLIENTS_CA],
    [ownFile(pkiDir, serverNameOf(host.name), 'crt'), MANAGER_CA],
    [ownFile(pkiDir, clientNameOf(host.name), 'crt'), MANAGER_CA],
  ] as const;
  for (const [file, ca] of signers) {
    const { pem } = issue(
      await loadAuthority(pkiDir, ca, Date.now()),
      { commonName: host.name, hosts: [host.name, host.address], usages: ['server', 'client'] },
      await readKey(file.replace(/crt$/, 'key')),
      { nowMs: Date.now() - 1_800_000, validityMs: 1000 },
    );
    writeFileSync(file, pem);
  }
  return signers.map(([file]) => file);
}

for (const series of ['3.4', '3.5']) {
  describe(`the certificates of a cluster on etcd ${series}`, function () {
    needs(`etcd ${series}`);
    this.timeout(300_000).bail(true);
    const create = useClusters({ per: 'suite' });
    let cluster: TestCluster;
    let ending: { certFile: string; date: string };

    before(async () => {
      cluster = await (await create({ version: etcdVersion(series) })).start();
    });

    it('are issued anew where they expired while the hosts were off', async () => {
      const writer = cluster.writer({ everyMs: 150 });
      await writer.progress();
      await Promise.all(cluster.hosts.map((host) => host.powerOff()));
      const files = (await Promise.all(cluster.hosts.map(expireCertificates))).flat();
      ending = await redateClientsCa(cluster.pkiDir, Date.now(), 20 * DAY_MS);

      await cluster.start();
      for (const file of files)
        expect(Date.parse(new X509Certificate(readFileSync(file)).validTo), file).to.be.above(
          Date.now() + DAY_MS,
        );
      await writer.verify();
    });

    it('come with an early warning for a CA near its end', async () => {
      for (const text of [(await cluster.shown()).stdout, cluster.hosts[0].log()])
        expect(text).to.include(ending.certFile).and.include(ending.date);
    });

    it("let in only callers with a certificate from the port's own CA", async () => {
      const { certFile, keyFile } = etcdFilesOf(cluster.hosts[0]).peer;
      const own = {
        grpc: cluster.adminCredentials,
        peer: { cert: readFileSync(certFile), key: readFileSync(keyFile) },
        client: cluster.etcdCredentials,
      };
      const callers = { ...own, nobody: {} };
      // Other clusters' CAs have the same names as this one's.
      for (const ca of [MANAGER_CA, PEERS_CA, CLIENTS_CA] as const) {
        const [key, lifetime] = [await readKey(keyFile), { nowMs: Date.now(), validityMs: DAY_MS }];
        const foreign = {
          ...(await loadAuthority(cluster.pkiDir, ca, Date.now())),
          key,
          signer: selfSign(ca, key, lifetime),
        };
        const { pem } = issue(
          foreign,
          { commonName: 'stranger', hosts: ['127.0.0.1'], usages: ['client'] },
          key,
          lifetime,
        );
        callers[`a stranger from another ${ca}`] = { cert: pem, key: own.peer.key };
      }
      for (const port of Object.keys(own)) {
        for (const [caller, credentials] of Object.entries(callers)) {
          const answered = await isAnswered(cluster.hosts[0].address, PORTS[port], credentials);
          expect(answered, `${caller} on the ${port} port`).to.equal(caller === port);
        }
      }
    });

    // The rest is the daemon's alone, whatever etcd it runs.
    if (series !== '3.5') return;

    it('let a viewer read the status and nothing else', async () => {
      const viewer = {
        pkiDir: cluster.pkiDir,
        role: 'viewer',
        commonName: 'test',
        validityMs: DAY_MS,
      } as const;
      const channel = cluster.hosts[1].channel(await issueClientCertificate(viewer));
      cluster.onClose(() => channel.close());
      const call = { timeoutMs: 15_000 };
      expect((await channel.call(STATUS.getStatus, { local: false }, call)).members).to.have.length(3);
      for (const method of [...Object.values(ADMIN), ...Object.values(DAEMON_API)]) {
        const blank = method.requestDeserialize(Buffer.alloc(0));
        const answer = method.responseStream
          ? channel.stream(method, blank).next()
          : channel.call(method, blank, call);
        const refusal = await answer.catch((error) => (isUnimplemented(error) ? 'denied' : error.code));
        expect(refusal, method.path).to.equal('denied');
      }
    });

    it('keep a daemon from starting with a CA that has expired, or has the wrong key', async () => {
      const pkiDir = path.join(cluster.dir, 'bad-pki');
      cpSync(cluster.pkiDir, pkiDir, { recursive: true });
      const expectRefusal = async ({ certFile, date }, cause: string) => {
        const { code, stderr } = await run(
          DAEMON,
          overriding([...cluster.hosts[0].args, `--pki-dir=${pkiDir}`]),
        );
        expect(code).to.equal(1);
        expect(stderr).to.include(certFile).and.include(date).and.include(cause);
      };
      await expectRefusal(await redateClientsCa(pkiDir, Date.now() - 9 * DAY_MS, DAY_MS), 'expired');
      const valid = await redateClientsCa(pkiDir, Date.now(), 900 * DAY_MS);
      copyFileSync(authorityFiles(pkiDir, PEERS_CA).keyFile, authorityFiles(pkiDir, CLIENTS_CA).keyFile);
      await expectRefusal(valid, 'matches no certificate');
    });
  });
}
