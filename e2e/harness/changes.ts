import { expect } from 'chai';
import type { TestCluster } from './cluster.js';
import type { Ran } from './programs.js';
import { until } from './until.js';

/** A starved daemon can miss a report or lose its lease, and a request that comes just then is turned away. */
const PASSING =
  /no other voter may stop|has no quorum|have no leader|does not lead|no longer leads|not ready for a cut-over|not every member is known to trust/;

/** Confirms the command, and runs it again for as long as it is turned away for a passing reason. */
export async function ask(cluster: TestCluster, args: string[]): Promise<Ran> {
  return until('the leader to weigh the request', async () => {
    const ran = await cluster.ctl(...args, '--yes');
    return (ran.stdout !== '' || !PASSING.test(ran.stderr.replace(/\s+/g, ' '))) && ran;
  });
}

/** Runs a command that changes the cluster to its end, which must be the one given. */
export async function change(cluster: TestCluster, args: string[], result = 'done') {
  const { code, stdout, stderr } = await ask(cluster, [...args, '-o', 'json']);
  const { plan, outcome } = stdout ? JSON.parse(stdout) : { plan: undefined, outcome: undefined };
  expect(outcome?.result, `${stderr}\n${stdout}`).to.equal(result);
  expect(code).to.equal(result === 'failed' ? 1 : 0);
  return { plan, outcome };
}

/** What a command that is refused prints, on one line. */
export async function refusalOf(cluster: TestCluster, args: string[], exitStatus = 1): Promise<string> {
  const { code, stderr } = await ask(cluster, args);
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
