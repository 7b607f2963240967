import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import type { ControlPlane } from './control-plane.js';

const GUIDE = readFileSync(new URL('../../docs/guides/kubeadm.md', import.meta.url), 'utf8');

/** The numbered steps of a section that hold code, each with who runs it. */
export function stepsOf(heading: string): { where: string; language: string; code: string }[] {
  const section = GUIDE.split(`\n## ${heading}\n`)[1].split('\n## ')[0];
  return section.split(/^\d+\. /m).flatMap((step) => {
    const [, language, code] = /^ {3}```(\w+)\n([^]*?)^ {3}```/m.exec(step) ?? [];
    return code
      ? { where: /^\*\*(.*?)\*\*/.exec(step)?.[1], language, code: code.replace(/^ {3}/gm, '') }
      : [];
  });
}

export async function moveIn(plane: ControlPlane): Promise<void> {
  const [prepare, start, copy, cutOver, takePorts] = stepsOf('Moving in');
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
  await plane.first.shell(copy.code);
  await plane.first.shell(cutOver.code);
  for (const host of plane.hosts) {
    await host.shell(takePorts.code);
    await plane.untilHealthy();
  }
}

export async function moveOut(plane: ControlPlane): Promise<void> {
  const [pause, handOver] = stepsOf('Moving out');
  expect([pause.where, handOver.where]).to.deep.equal(['On one host', 'On each host in turn']);
  await plane.first.shell(pause.code);
  for (const host of plane.hosts) await host.shell(handOver.code);
}
