import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { buildImage } from '../scripts/packaging/image-files.js';
import { unpackImage } from '../scripts/packaging/oci.js';
import { DaemonClient } from '../src/ctl/daemon-client.js';
import { initAuthorities } from '../src/pki/init.js';
import { operatorCredentials } from '../src/pki/operator-credentials.js';
import { ANY_DAEMON_NAME } from '../src/pki/roles.js';
import { writeSpec } from '../src/store/control-files.js';
import { openStore } from '../src/store/open.js';
import { AwsBed, NAME_TAG } from '../test/aws-bed/bed.js';
import { relay, VOLUME_MIB } from '../test/aws-bed/cluster.js';
import { readState } from '../test/kops/double/strict.js';
import { startMinio } from '../test/parts/minio.js';
import { needs } from '../test/parts/needs.js';
import { IMAGE_BASE } from '../test/parts/programs.js';
import { until } from './harness/until.js';
import { KOPS_CLUSTERS, kopsFlags, layOutEtcd, Pod, SPEC_VERSION } from './kops/pod.js';

const KEYS = Object.keys(KOPS_CLUSTERS);
const LAUNCH = { main: '/go-runner', events: '/ko-app/etcd-manager' };
/** All that kOps' IAM policy allows of EC2. */
const EC2_ACTIONS = ['DescribeVolumes', 'DescribeInstances', 'AttachVolume', 'DescribeRegions'];

describe("the image in kOps' pods, main and events side by side on one instance", function () {
  needs('root', 'image', 'node 24', 'etcdutl', 'moto', 'minio', 'etcd 3.5');
  this.timeout(300_000);
  this.bail(true);
  const [pods, volumes] = [{}, {}];
  const tls = {};
  let bed, instance;

  async function statusWhen(key, what, holds) {
    const daemon = new DaemonClient(`${instance.address}:${KOPS_CLUSTERS[key].grpc}`, tls[key]);
    const probe = async () => {
      const status = await daemon.status();
      return holds(status) ? status : Promise.reject(new Error(`${status.summary}; ${status.waitingFor}`));
    };
    try {
      return await until(what, probe, { timeoutMs: 240_000, everyMs: 500 });
    } catch (error) {
      console.error(readFileSync(pods[key].logFile, 'utf8').replace(/^\{.*\n/gm, ''));
      throw error;
    } finally {
      daemon.close();
    }
  }

  before(async () => {
    const minio = await startMinio();
    bed = await AwsBed.start({ machines: true });
    bed.onClose(minio.stop);
    bed.front.allowed = new Set(EC2_ACTIONS.map((name) => `ec2:${name}`));
    const root = path.join(bed.dir, 'image');
    const image = {
      root,
      config: await unpackImage(await buildImage(IMAGE_BASE, bed.dir, { gzipLevel: 0 }), root),
    };
    const stateStore = `s3://${await minio.bucket()}`;
    const env = { ...minio.env, S3_ENDPOINT: await relay(bed, new URL(minio.endpoint)) };
    const opt = layOutEtcd(bed.dir);

    instance = await bed.launch();
    for (const key of KEYS) {
      const store = await openStore(`${stateStore}/test/backups/etcd/${key}`, { env: minio.env });
      await writeSpec(store, { memberCount: 1, etcdVersion: SPEC_VERSION }).finally(() => store.close());
      const tags = { [NAME_TAG]: undefined, [`k8s.io/etcd/${key}`]: 'a/a' };
      volumes[key] = await bed.volume('', { tags, sizeMib: VOLUME_MIB });
      const pkiDir = path.join(bed.dir, `pki-${key}`);
      await initAuthorities(pkiDir);
      tls[key] = { ...(await operatorCredentials(pkiDir)), serverName: ANY_DAEMON_NAME };
      pods[key] = new Pod(instance, { image, dir: path.join(bed.dir, key), pkiDir, opt: opt[key], env });
    }
    for (const key of KEYS) pods[key].start(LAUNCH[key], kopsFlags(key, stateStore));
  });
  after(() => bed?.close());

  for (const key of KEYS) {
    it(`forms ${key} from kOps' command line alone, on a volume where kOps' daemon would mount it`, async () => {
      const isWhole = ({ health, backups }) => health === 'healthy' && backups?.newest;
      const { members } = await statusWhen(key, 'a healthy cluster with a backup', isWhole);
      const { name, client } = KOPS_CLUSTERS[key];
      expect(members.flatMap(({ clientUrls }) => clientUrls)).to.eql([
        `https://${name}-a.internal.test:${client}`,
      ]);
      expect(readFileSync(pods[key].hostsFile, 'utf8')).to.contain(
        `${instance.address}\t${name}-a.internal.test`,
      );
      expect(readFileSync(pods[key].logFile, 'utf8')).to.contain('listens on');
      const onHost = instance.machine.path(`/mnt/master-${volumes[key].id}`);
      expect(readdirSync(onHost)).to.include.members(['state', 'data', 'pki']);
      expect(readState(onHost).etcd_version).to.equal(SPEC_VERSION);
    });
  }

  async function ctlIn(key, ...args) {
    const ctl = pods[key].spawn(['/etcd-manager-ctl', ...args]);
    const [stdout, stderr] = await Promise.all([text(ctl.stdout), text(ctl.stderr), once(ctl, 'exit')]);
    return stdout + stderr;
  }

  it("pauses the pod's own cluster, although the pods share /run", async () => {
    expect(await ctlIn('events', 'pause')).to.contain('paused');
    await statusWhen('events', 'the pause', ({ paused }) => paused);
    expect(await ctlIn('events', 'pause', '--cluster-name=etcd')).to.contain('is not the CA');
    expect(JSON.parse(await ctlIn('main', 'status', '-ojson'))).to.include({
      clusterName: 'etcd',
      paused: false,
    });
    expect(await ctlIn('events', 'resume')).to.contain('resumed');
  });

  it("runs a restore that is queued from inside the pod, with the image's own etcdutl", async () => {
    const { backups } = await statusWhen('events', 'a backup', (status) => status.backups?.newest);
    expect(await ctlIn('events', 'restore-backup', backups.newest)).to.contain(
      'added restore-backup command',
    );
    await statusWhen(
      'events',
      'the restore',
      ({ epoch, health, operation }) => epoch === 2 && health === 'healthy' && !operation,
    );
    expect((await statusWhen('main', 'its record', ({ epoch }) => epoch)).epoch).to.equal(1);
  });
});
