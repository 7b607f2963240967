import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { expect } from 'chai';
import { needs } from '../test/parts/needs.js';
import { KopsCases } from './kops/cases.js';

const { cases } = JSON.parse(readFileSync('test/fixtures/kops/pod-arguments.json', 'utf8'));
const PROXY_VARIABLES = Object.fromEntries(
  Object.entries(cases['aws-egressProxy'].env).filter(([name]) => /_proxy$/i.test(name)),
);

describe("kOps' argument lists for AWS and bare metal, in the image", function () {
  needs('root', 'image', 'node 24', 'etcdutl', 'moto', 'minio', 'tinyproxy', 'etcd 3.5');
  this.timeout(300_000);
  let kops;
  before(async () => (kops = await KopsCases.start()));
  afterEach(() => kops.clear());
  after(() => kops?.bed.close());

  const page = (pod, url) => pod.machine.run('curl', '--silent', '--fail', url);

  /** What a list must do beyond forming a healthy cluster that has a backup. */
  const STORIES = {
    async aws(kopsCase) {
      const [pod] = await kops.form(kopsCase);
      await pod.logs(/^\{"level":"info".*ready to serve client requests/m);
    },

    async 'aws-ipv6'(kopsCase) {
      const [pod] = await kops.form(kopsCase, { ipv6: '2001:db8::a' });
      expect((await pod.status()).members[0].endpoint).to.equal('[2001:db8::a]:3996');
    },

    async 'aws-egressProxy'(kopsCase) {
      const proxy = await kops.proxy('https');
      await kops.form(kopsCase, { proxy });
      expect(proxy.requests()).to.have.members(proxy.endpoints.map(({ host }) => `CONNECT ${host}`));
    },

    /** Behind a proxy as well, since only this list has peers to keep away from it. */
    async 'aws-ha'(kopsCase) {
      const proxy = await kops.proxy('http');
      await kops.form({ ...kopsCase, env: { ...kopsCase.env, ...PROXY_VARIABLES } }, { proxy });
      const hosts = proxy.requests().map((request) => request.split(' ')[1]);
      expect([...new Set(hosts)]).to.have.members(proxy.endpoints.map(({ host }) => host));
    },

    async 'aws-listenClientHTTPURLs'(kopsCase) {
      const [pod] = await kops.form(kopsCase);
      expect(await page(pod, 'http://localhost:2385/health')).to.contain('"health":"true"');
      expect(await page(pod, 'http://localhost:2385/debug/pprof/')).to.contain('goroutine');
    },

    async 'aws-listenMetricsURLs'(kopsCase) {
      const [pod] = await kops.form(kopsCase);
      expect(await page(pod, 'http://127.0.0.1:8081/metrics')).to.contain('etcd_server_has_leader 1');
    },

    async metal(kopsCase) {
      const instance = await kops.launch();
      const onHost = (name) => instance.machine.path(`/mnt/disks/${name}`);
      const disk = (key) => onHost(`minimal-aws.example.com--${key}--0/mnt`);
      const restart = async (pod) => (await pod.stop(), kops.run(kopsCase, instance));
      mkdirSync(disk('main'), { recursive: true });

      // An empty mount point, and then one that only fstab knows of.
      mkdirSync(onHost('backups'));
      let pod = kops.run(kopsCase, instance);
      await pod.logs(/backups looks like a mount point with nothing mounted/);
      await pod.statusWhen(({ waitingFor }) => waitingFor.includes('does not exist'));
      await pod.stop();
      expect(readdirSync(onHost('backups'))).to.eql([]);
      rmSync(onHost('backups'), { recursive: true });
      writeFileSync(instance.machine.path('/run/fstab'), 'nas:/etcd /mnt/disks/backups/ nfs defaults 0 0\n');
      await instance.machine.run('mount', '--bind', '/run/fstab', '/etc/fstab');
      pod = kops.run(kopsCase, instance);
      await pod.logs(/backups looks like a mount point with nothing mounted/);
      expect(existsSync(onHost('backups'))).to.equal(false);
      writeFileSync(instance.machine.path('/run/fstab'), '# nas:/etcd /mnt/disks/backups nfs defaults 0 0\n');

      // As kOps leaves a host, with the events cluster on the same path.
      pod = await restart(pod);
      const { backups } = await pod.formed(1);
      mkdirSync(disk('events'), { recursive: true });
      const isClusters = (arg) => /^--(cluster-name|grpc-port|[\w-]+-urls)=/.test(arg);
      const args = [
        ...kopsCase.args
          .filter((arg) => !isClusters(arg))
          .map((arg) => arg.replaceAll('--main--', '--events--')),
        ...cases['aws-events'].args.filter(isClusters),
      ];
      await kops.run({ ...kopsCase, args }, instance).formed(1);
      expect(readdirSync(onHost('backups'))).to.have.members(['etcd', 'etcd-events']);
      expect(readdirSync(onHost('backups/etcd'))).to.include(backups.newest);

      // The store outlives the pod and the disk, so a blank disk makes no empty cluster.
      await pod.stop();
      rmSync(disk('main'), { recursive: true });
      mkdirSync(disk('main'));
      const status = await kops
        .run(kopsCase, instance)
        .statusWhen(({ waitingFor }) => /quorum is lost.*blank disk/.test(waitingFor));
      expect(status.health).to.equal('unavailable');
    },
  };

  for (const [name, kopsCase] of Object.entries(cases)) {
    it(`starts ${name}`, () => (STORIES[name] ?? ((plain) => kops.form(plain)))(kopsCase));
  }
});
