import { expect } from 'chai';
import { parse } from 'yaml';
import { blocksOf } from '../test/docs/code-blocks.js';
import { needs } from '../test/parts/needs.js';
import { until } from './harness/until.js';
import { Writer } from './harness/writer.js';
import { ControlPlane } from './k8s/control-plane.js';
import { moveIn, moveOut } from './k8s/guide.js';

describe("the kubeadm guide, on three hosts with kubeadm's certificates and manifests", function () {
  needs('root', 'kubernetes', 'etcd 3.5');
  this.timeout(500_000);
  let plane: ControlPlane;
  let writer: Writer;
  afterEach(async function () {
    if (this.currentTest.state === 'failed' || process.env.SHOW_LOGS) console.error(plane.logs());
    await writer?.stop();
    await plane.close();
  });

  it('moves a stacked etcd in and out on its ports, under a kube-apiserver that never restarts', async () => {
    await (plane = new ControlPlane()).start();
    const { first, hosts } = plane;
    const apiServerPid = () => first.must('pgrep', '-x', 'kube-apiserver');
    const pid = await apiServerPid();
    // A create that times out may still have happened, so each try has a name of its own.
    let serial = 0;
    const create = async () =>
      JSON.parse(
        await until('a create', () => plane.kubectl(`create configmap map-${++serial} -o json`), {
          everyMs: 1000,
        }),
      );
    const created = [await create()];
    writer = new Writer(() => hosts.map((host) => host.client()), { everyMs: 250 });
    await writer.progress();

    await moveIn(plane);
    await writer.progress();
    created.push(await create());
    const { members } = await until('a healthy status', () => plane.ctlJson('status'), { everyMs: 700 });
    expect(members.map(({ name }) => name)).to.deep.equal(['cp-1', 'cp-2', 'cp-3']);
    // With no kube-apiserver between, this can only come from the new cluster.
    for (const { metadata } of created)
      expect((await plane.ctlJson(`k8s get cm ${metadata.name}`)).metadata).to.deep.equal(metadata);
    await first.shell('ss -Hltn "sport = :2381" | grep -q .');

    // kubeadm takes the guide's settings, and then neither writes an etcd manifest nor changes kube-apiserver's flags.
    const external = blocksOf('kubeadm.md', 'Moving in').find(({ language }) => language === 'yaml');
    const etcdFlags = () => first.read('/etc/kubernetes/manifests/kube-apiserver.yaml').match(/--etcd-.*/g);
    const [second] = hosts.slice(1);
    await plane.kubeadm(second, parse(external.code), 'etcd local', 'control-plane apiserver');
    expect(await second.must('ls', '/etc/kubernetes/manifests')).to.equal('kube-apiserver.yaml\n');
    expect(second.read('/etc/kubernetes/manifests/kube-apiserver.yaml').match(/--etcd-.*/g)).to.deep.equal(
      etcdFlags(),
    );

    await moveOut(plane);
    created.push(await create());
    await writer.verify();
    const peerUrls = (await first.client().raw.cluster.memberList({})).members.flatMap(
      ({ peerURLs }) => peerURLs,
    );
    expect(peerUrls).to.have.members(hosts.map(({ address }) => `https://${address}:2380`));
    for (const object of created) expect(await plane.get(`cm ${object.metadata.name}`)).to.deep.equal(object);
    expect(await apiServerPid()).to.equal(pid);
  });
});
