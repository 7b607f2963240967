import { expect } from 'chai';
import { blocksOf } from '../../test/docs/code-blocks.js';
import type { ControlPlane, KubeadmHost } from './control-plane.js';

/** Pasted into a shell that goes on after an error, the step must stop before it touches etcd. */
async function expectStopped(host: KubeadmHost, code: string): Promise<void> {
  const state = () => host.shell('ls /etc/kubernetes/manifests /var/lib/etcd; pgrep -x etcd');
  const before = await state();
  expect((await host.run('bash', '-c', code)).code).not.to.equal(0);
  expect(await state()).to.equal(before);
}

export async function moveIn(plane: ControlPlane): Promise<void> {
  const [prepare, start, copy, cutOver, takePorts] = blocksOf('kubeadm.md', 'Moving in');
  expect([prepare, start, copy, cutOver, takePorts].map(({ where }) => where)).to.deep.equal([
    'On one host',
    'On each host',
    'On one host',
    'On one host',
    'On each host in turn',
  ]);
  await plane.first.shell(prepare.code);
  plane.copyToOthers('/etc/etcd-manager/pki');
  await Promise.all(plane.hosts.map((host) => host.shell(start.code)));
  await plane.untilHealthy();
  await expectStopped(plane.first, takePorts.code);
  await plane.first.shell(copy.code);
  await expectStopped(plane.first, takePorts.code);
  await plane.first.shell(cutOver.code);
  for (const host of plane.hosts) {
    await host.shell(takePorts.code);
    await plane.untilHealthy();
  }
}

export async function moveOut(plane: ControlPlane): Promise<void> {
  const [pause, handOver] = blocksOf('kubeadm.md', 'Moving out');
  expect([pause.where, handOver.where]).to.deep.equal(['On one host', 'On each host in turn']);
  await plane.first.shell(pause.code);
  await plane.first.shell('mkdir /var/lib/etcd/member');
  await expectStopped(plane.first, handOver.code);
  await plane.first.shell('rmdir /var/lib/etcd/member');
  for (const host of plane.hosts) await host.shell(handOver.code);
}
