import { expect } from 'chai';
import { restoreIn } from '../../src/cluster/operations/restore/state.js';
import { upgradeIn } from '../../src/cluster/operations/upgrade/state.js';
import type { ClusterRecord } from '../../src/cluster/record.js';
import { minorOf } from '../../src/cluster/spec.js';
import { writePause } from '../../src/store/control-files.js';
import { runningVersions } from '../harness/changes.js';
import type { TestCluster } from '../harness/cluster.js';
import type { TestHost } from '../harness/host.js';
import { Keyspace } from '../harness/keyspace.js';
import { CTL, run } from '../harness/programs.js';
import { backUp, recordOf, valuesOn } from '../harness/restoring.js';
import { until } from '../harness/until.js';

const COMMAND_LIMIT_MS = 600_000;
/** A starved daemon can miss a report or lose its lease, and a request that comes just then is turned away. */
const PASSING = /no other voter may stop|has no quorum|have no leader|does not lead/;

/** The steps that the stories share. Each checks its own result. */
export class CheckedCluster {
  readonly keys: Keyspace;

  constructor(readonly cluster: TestCluster) {
    this.keys = new Keyspace(cluster);
  }

  /** Runs a command through whichever daemon answers, and gives its JSON. */
  async ctl(args: string[], exitStatus = 0) {
    const { hosts, pkiDir, storeUrl } = this.cluster;
    const endpoints = hosts.filter(({ isUp }) => isUp).map(({ endpoint }) => endpoint);
    const reach = [`--endpoint=${endpoints.join()}`, `--pki-dir=${pkiDir}`, `--backup-store=${storeUrl}`];
    const { code, stdout, stderr } = await until('the leader to weigh the request', async () => {
      const ran = await run(CTL, [...reach, ...args, '-o', 'json'], { timeoutMs: COMMAND_LIMIT_MS });
      return (ran.stdout !== '' || !PASSING.test(ran.stderr.replace(/\s+/g, ' '))) && ran;
    });
    expect(code, `${args.join(' ')}: ${stderr}${stdout}`).to.equal(exitStatus);
    return JSON.parse(stdout);
  }

  async change(...args: string[]) {
    const result = await this.ctl([...args, '--yes']);
    await this.cluster.untilHealthy();
    return result;
  }

  /** One `upgrade` under a writer, which must lose nothing. `meanwhile` runs beside the command. */
  async goTo(version: string, meanwhile = async () => {}): Promise<void> {
    const writer = this.cluster.writer({ everyMs: 200 });
    await writer.progress();
    await Promise.all([this.change('upgrade', version), meanwhile()]);
    expect(await runningVersions(this.cluster)).to.deep.equal(this.cluster.hosts.map(() => version));
    for (const host of this.cluster.hosts)
      expect(minorOf(await host.client().clusterVersion())).to.equal(minorOf(version));
    await writer.verify();
  }

  /**
   * Wipes a disk in the middle of the change to this version: after its first restart, or during its offline copy.
   * Gives the name of a backup from that moment, which a copy has not.
   */
  async loseDiskOnTheWay(version: string, whose: 'moved' | 'waiting'): Promise<string | undefined> {
    const { cluster } = this;
    const moveOf = (seen: ClusterRecord) => upgradeIn(seen)?.moves.find(({ to }) => to === version);
    const record = await until(
      'the change to be under way',
      async () => {
        const seen = await recordOf(cluster);
        return (moveOf(seen) || restoreIn(seen)?.phase === 'staging') && seen;
      },
      { everyMs: 20, timeoutMs: COMMAND_LIMIT_MS },
    );
    const move = moveOf(record);
    if (!move) return void (await this.loseDisk(cluster.hosts.at(whose === 'moved' ? 0 : -1)));
    await writePause(cluster.store, true);
    await until(
      'the restart',
      async () => (await cluster.host(move.name).client().status()).version === version,
    );
    await cluster.until('the pause', ({ paused, health }) => paused && health === 'healthy');
    const versions = await runningVersions(cluster);
    expect(versions).to.include(version).and.include(move.from);
    const backup = await backUp(cluster);
    await this.loseDisk(cluster.hosts[versions.indexOf(whose === 'moved' ? version : move.from)]);
    await writePause(cluster.store, false);
    return backup;
  }

  async loseDisk(host: TestHost): Promise<void> {
    await host.wipe();
    host.start();
  }

  async healsAfterLosingADisk(): Promise<void> {
    const host = this.cluster.hosts.at(-1);
    const { memberId } = await host.client().status();
    await this.keys.put('/state', 'before the loss');
    await this.loseDisk(host);
    await this.#expectState('before the loss');
    expect((await host.client().status()).memberId).not.to.equal(memberId);
  }

  /** The drill restores the newest backup, replays the journal and compares the result with the cluster. */
  async passesTheDrill(): Promise<void> {
    await this.cluster.until('a backup', ({ journal }) => journal?.restorableFrom);
    await this.#storeState('drilled');
    await this.ctl(['backup', 'verify']);
  }

  async restoresLatest(): Promise<void> {
    await this.#storeState('latest');
    await this.change('restore', 'latest');
    await this.#expectState('latest');
  }

  /** Notes the state now, and gives the step that goes back to it by way of the journal. */
  async markMoment(value: string): Promise<() => Promise<void>> {
    const revision = await this.#storeState(value);
    return async () => {
      await this.keys.put('/state', 'later');
      await this.change('restore', `--to-revision=${revision}`);
      await this.#expectState(value);
    };
  }

  async restores(backup: string, value: string): Promise<void> {
    await this.keys.put('/state', 'later');
    await this.change('restore', backup);
    await this.#expectState(value);
  }

  /** The survivor is behind the store, so the journal has to be replayed. */
  async recovers(): Promise<void> {
    const [survivor, ...others] = this.cluster.hosts;
    await this.#storeState('old');
    await survivor.powerOff();
    await this.#storeState('recovered');
    await Promise.all(others.map((host) => host.wipe()));
    for (const host of this.cluster.hosts) host.start();
    await this.cluster.until('the advice', ({ advice }) => advice.join().includes('recover'));
    await this.change('recover');
    await this.#expectState('recovered');
  }

  async #storeState(value: string): Promise<bigint> {
    const revision = await this.keys.put('/state', value);
    await this.keys.untilJournalled(revision);
    return revision;
  }

  async #expectState(value: string): Promise<void> {
    const { hosts } = this.cluster;
    expect(await valuesOn(hosts, '/state')).to.deep.equal(hosts.map(() => value));
    await this.cluster.untilHealthy();
  }
}
