import { expect } from 'chai';
import type { TestCluster } from './cluster.js';
import { until } from './until.js';

/** Runs a command that changes the cluster to its end, which must be the one given. */
export async function change(cluster: TestCluster, args: string[], result = 'done') {
  const { code, stdout, stderr } = await cluster.ctl(...args, '--yes', '-o', 'json');
  const { plan, outcome } = stdout ? JSON.parse(stdout) : { plan: undefined, outcome: undefined };
  expect(outcome?.result, `${stderr}\n${stdout}`).to.equal(result);
  expect(code).to.equal(result === 'failed' ? 1 : 0);
  return { plan, outcome };
}

/** What a command that is refused prints, on one line. */
export async function refusalOf(cluster: TestCluster, args: string[], exitStatus = 1): Promise<string> {
  const { code, stderr } = await cluster.ctl(...args, '--yes');
  expect(code, stderr).to.equal(exitStatus);
  return stderr.replace(/\s+/g, ' ');
}

export async function historyOf(cluster: TestCluster): Promise<string[]> {
  const { stdout } = await cluster.ctl('history', '-o', 'json');
  return JSON.parse(stdout).entries.map(({ text }) => text);
}

/** As each host's etcd itself says. */
export function runningVersions(cluster: TestCluster): Promise<string[]> {
  return Promise.all(
    cluster.hosts.map(async (host) => (await until('etcd to answer', () => host.client().status())).version),
  );
}
