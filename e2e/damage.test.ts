// DAMAGE_SEEDS=1-100 runs more seeds, and DAMAGE_ETCD=3.4 another series.
import { expect } from 'chai';
import type { ClusterStatus } from '../src/generated/etcdmanager/v1/status.js';
import { etcdVersion, needs } from '../test/parts/needs.js';
import { Chance } from '../test/simulator/chance.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { damage, filesOf, HARMS, PARTS } from './harness/damage.js';
import { put } from './harness/restoring.js';
import { until } from './harness/until.js';

const SERIES = process.env.DAMAGE_ETCD ?? '3.5';
const SEEDS = (process.env.DAMAGE_SEEDS ?? '1-4').split(',').flatMap((range) => {
  const [first, last = first] = range.split('-').map(Number);
  return Array.from({ length: last - first + 1 }, (_, at) => first + at);
});
/** Damaged members, of how many. */
const SCOPES = [
  [1, 1],
  [1, 3],
  [2, 3],
  [3, 3],
];

function plotOf(seed: number) {
  const chance = new Chance(seed);
  const [count, hosts] = SCOPES[seed % SCOPES.length];
  const victims = chance
    .shuffled([...Array(hosts).keys()])
    .slice(0, count)
    .map((at) => ({ at, part: chance.pick(Object.keys(PARTS)), harm: chance.pick(HARMS) }));
  return { chance, hosts, victims, isPowerCut: chance.odds(0.5) };
}

const commandIn = (line: string) => /`etcd-manager-ctl ([^`]+)`/.exec(line)?.[1];
const hostToStop = (line: string) => /^stop the daemon on (etcd-\w),/.exec(line)?.[1];

/** An operator who lets starting members be, and otherwise does the first thing that can be done as printed. */
async function untilSettled(cluster: TestCluster): Promise<ClusterStatus> {
  let seen = { advice: '', sinceMs: 0 };
  const isDue = ({ advice, members }: ClusterStatus) => {
    if (advice.join() !== seen.advice) seen = { advice: advice.join(), sinceMs: performance.now() };
    const isUnclear = members.some(({ state }) =>
      /starting|etcd fails|is stopped|not answer|not been read/.test(state),
    );
    const isElecting =
      members.filter(({ state }) => state === 'running without quorum').length > members.length / 2;
    const isTime = performance.now() - seen.sinceMs > (isUnclear || isElecting ? 25_000 : 3000);
    return isTime && advice.some((line) => commandIn(line) ?? hostToStop(line));
  };
  const isWell = ({ health, waitingFor, operation }: ClusterStatus) =>
    health === 'healthy' && !waitingFor && !operation;
  return cluster.until('health or advice', (each) => isDue(each) || isWell(each), { everyMs: 500 });
}

async function follow(cluster: TestCluster, line: string): Promise<void> {
  if (hostToStop(line)) {
    const host = cluster.host(hostToStop(line));
    await host.stop();
    await cluster.until('the others to start', ({ members }) => members.some(({ healthy }) => healthy));
    return void host.start();
  }
  const { code, stdout, stderr } = await cluster.ctl(...commandIn(line).split(' '), '--yes');
  expect(code, `${line}\n${stderr}${stdout}`).to.equal(0);
}

/** Resolves with what is advised once the peers and the journal have had their say on the data, if anything is. */
async function nextAdvice(cluster: TestCluster, followed: string[]): Promise<string | undefined> {
  for (;;) {
    const { advice } = await untilSettled(cluster);
    if (advice.length > 0) return advice.find((line) => commandIn(line) ?? hostToStop(line));
    const [host] = cluster.hosts;
    await put(host, '/after', 'the damage');
    const revision = await until('a read', () => host.client().linearizableRevision());
    const isCompared = ({ hashCheck }) =>
      cluster.hosts.length === 1 || (hashCheck?.result === 'agree' && hashCheck.revision >= revision);
    const { health, warnings } = await cluster.until(
      'the comparison and the journal',
      (status) =>
        status.health !== 'healthy' ||
        (isCompared(status) && status.journal?.restorableToRevision >= revision),
      { everyMs: 500 },
    );
    const fork = warnings.find((line) => line.includes('a new history began') && !followed.includes(line));
    if (health === 'healthy') return fork;
  }
}

describe(`damaged files of etcd ${SERIES}`, function () {
  needs(`etcd ${SERIES}`);
  this.timeout(400_000);
  const create = useClusters();

  for (const seed of SEEDS) {
    const { chance, hosts, victims, isPowerCut } = plotOf(seed);
    const harms = victims.map(({ part, harm }) => `${harm} ${part}`).join(', ');
    it(`cost no write with seed ${seed}: ${harms}, on ${victims.length} of ${hosts}`, async () => {
      const cluster = await create({
        hosts,
        version: etcdVersion(SERIES),
        env: { ETCD_SNAPSHOT_COUNT: '25' },
        flags: ['--journal-interval=1s', '--hash-check-interval=3s', '--drill-interval=0'],
      });
      await cluster.start();
      await cluster.until('the first backup', ({ backups }) => backups?.newest);
      const writer = cluster.writer({ everyMs: 0 });
      await writer.progress(100);
      await writer.stop();
      const { revision } = writer.acknowledged.at(-1);
      await cluster.until('the journal', ({ journal }) => journal?.restorableToRevision >= revision);

      const struck = victims.map(({ at }) => cluster.hosts[at]);
      await Promise.all(struck.map((host) => (isPowerCut ? host.powerOff() : host.stop())));
      for (const { at, part, harm } of victims) {
        expect(filesOf(cluster.hosts[at], part), part).not.to.be.empty;
        damage(cluster.hosts[at], part, harm, chance);
      }
      for (const host of struck) host.start();

      const followed: string[] = [];
      for (let line; (line = await nextAdvice(cluster, followed));) {
        expect(followed.push(line), followed.join('\n')).to.be.below(4);
        await follow(cluster, line);
      }
      if (process.env.DAMAGE_SEEDS)
        console.log(`seed ${seed}: ${followed.map(commandIn).join('; ') || 'unattended'}`);
      if (victims.length === 1 && hosts === 3) expect(followed).to.eql([]);
      for (const host of cluster.hosts) expect(await writer.lostOn(host.client()), host.name).to.eql([]);
    });
  }
});
