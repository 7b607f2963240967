import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { ClusterOptions, TestCluster } from '../../harness/cluster.js';
import { CLEAN_ENV, CTL } from '../../harness/programs.js';
import { residentMb } from './process-usage.js';

export const exec = promisify(execFile);
export const AT_LENGTH = { timeoutMs: 3_600_000, everyMs: 500 };

/** With no time limit, unlike the stories' own. */
export async function ctl({ hosts, pkiDir }: TestCluster, ...args: string[]) {
  const reach = [`--endpoint=${hosts[0].endpoint}`, `--pki-dir=${pkiDir}`];
  return JSON.parse((await exec(CTL, [...reach, ...args, '-o', 'json'], { env: CLEAN_ENV })).stdout);
}

/** etcd holds its log in memory since its last snapshot, which would be all of the filling. */
export const LARGE: ClusterOptions = {
  flags: ['--quota-backend-bytes=8GiB'],
  env: { ETCD_SNAPSHOT_COUNT: '500' },
};

/** Fills the cluster and backs it up with the journal off. Restarts leave no trace of the filling in any memory. */
export async function startFilled<T>(cluster: TestCluster, fill: (client) => Promise<T>): Promise<T> {
  for (const host of cluster.hosts) host.flags = ['--journal-interval=0'];
  await cluster.start();
  await cluster.until('the first backup', ({ backups }) => backups?.newest);
  const filled = await fill(cluster.hosts[0].client());
  await Promise.all(cluster.hosts.map((host) => host.stop()));
  await startAll(cluster);
  await ctl(cluster, 'backup', 'create');
  await Promise.all(cluster.hosts.map((host) => host.stop('SIGUSR2')));
  for (const host of cluster.hosts) host.flags = [];
  await startAll(cluster);
  return filled;
}

function startAll(cluster: TestCluster) {
  for (const host of cluster.hosts) host.start();
  const isSettled = ({ members, leader }) =>
    leader && members.length > 0 && members.every(({ healthy }) => healthy);
  return cluster.until('every member to serve', isSettled, AT_LENGTH);
}

/** Each epoch begins with a backup, which must not run beside what is timed. */
export function untilRestorable(cluster: TestCluster) {
  return cluster.until('the first backup', ({ journal }) => journal?.restorableFrom, AT_LENGTH);
}

/** From the command to the first write that the restored cluster acknowledges, and the longest time with none. */
export async function timeRestore(cluster: TestCluster, name: string) {
  const writer = cluster.writer({ everyMs: 20 });
  await writer.progress();
  const startMs = performance.now();
  const { outcome } = await ctl(cluster, 'restore', name, '--yes');
  await writer.progress();
  await writer.stop();
  const began = BigInt(/started at revision (\d+)/.exec(outcome.message)[1]);
  const restore = (writer.acknowledged.find(({ revision }) => revision > began).atMs - startMs) / 1000;
  return { restore, lockedOut: writer.longestGapMs(startMs) / 1000 };
}

export const peaksOf = ({ hosts }: TestCluster) => hosts.map(({ daemon }) => residentMb(daemon.pid, 'peak'));
