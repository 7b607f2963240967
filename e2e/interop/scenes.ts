import { existsSync, rmSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { readStore } from '../../test/kops/double/strict.js';
import { etcdVersion } from '../../test/parts/programs.js';
import { until } from '../harness/until.js';
import { memberIdsOf, put, setAsideOn, valueOn } from '../kops/readings.js';
import { SLOWLY, type Kind, type MixedHosts } from './mixed-hosts.js';

/** Starts from three Go daemons, and reports each thing that it has shown. */
type Scene = (mixed: MixedHosts, shown: (text: string) => void) => Promise<void>;

async function roll(mixed: MixedHosts, order: string, kind: Kind): Promise<void> {
  for (const letter of order) {
    await mixed.replace(mixed.cluster.host(`etcd-${letter}`), kind);
    await mixed.settle();
  }
}

/** Under load, and with no write lost, no member changed and nothing set aside. */
async function rollUnharmed(mixed: MixedHosts, order: string, kind: Kind): Promise<string> {
  const { cluster, hosts } = mixed;
  const facts = async () => [await memberIdsOf(hosts[0]), hosts.map(setAsideOn)];
  const before = await facts();
  const writer = cluster.writer();
  await roll(mixed, order, kind);
  await writer.verify();
  expect(await facts()).to.eql(before);
  const writes = `${writer.acknowledged.length} acknowledged writes, none lost`;
  return `${[...order].join(', ')} to ${kind === 'go' ? 'Go' : 'ours'}: ${writes}, the same members`;
}

function swapAndReturn(order: string): Scene {
  return async (mixed, shown) => {
    shown(await rollUnharmed(mixed, order, 'ours'));
    shown(await rollUnharmed(mixed, order, 'go'));
  };
}

/** Gives the key a value, and then another once a backup holds the first. Only one kind of daemon may be running. */
async function backUpValue(mixed: MixedHosts, value: string): Promise<string> {
  const names = () => readStore(mixed.cluster.storeDir).backups.map(({ name }) => name);
  await put(mixed.hosts[0], '/probe', value);
  const count = names().length;
  // The next one may have begun before the write.
  await until('two more backups', () => names().length >= count + 2, SLOWLY);
  const name = names().at(-1);
  await put(mixed.hosts[0], '/probe', 'later');
  return name;
}

async function untilRestored(mixed: MixedHosts, value: string): Promise<void> {
  for (const host of mixed.hosts)
    await until(
      `${host.name} to hold the backup`,
      async () => (await valueOn(host, '/probe')) === value,
      SLOWLY,
    );
  await until('the command to go', () => readStore(mixed.cluster.storeDir).commands.length === 0, SLOWLY);
  await mixed.settle();
}

const restores: Scene = async (mixed, shown) => {
  const { cluster, hosts } = mixed;
  const ofGo = await backUpValue(mixed, 'backed up by Go');
  await roll(mixed, 'cba', 'ours');
  const ofOurs = await backUpValue(mixed, 'backed up by ours');
  expect(await mixed.ctl('go', 'list-backups')).to.contain(ofOurs);
  await mixed.ctl('go', 'restore-backup', ofGo);
  // The Go ctl signs nothing, and outside kOps' pod such a command waits for an admin.
  await cluster.until('the notice', ({ warnings }) => warnings.join().includes('signature'), SLOWLY);
  await mixed.ctl('ours', 'restore', ofGo, '--yes');
  await mixed.ctl('ours', 'delete-command', ofGo);
  await untilRestored(mixed, 'backed up by Go');
  shown("our daemons restored a Go daemon's backup that the Go ctl had queued and an admin confirmed");

  const version = etcdVersion('3.5');
  await mixed.ctl('go', `-etcd-version=${version}`, 'configure-cluster');
  await cluster.until(
    'the upgrade',
    ({ members }) => members.every((each) => each.etcdVersion === version),
    SLOWLY,
  );
  await cluster.untilHealthy();
  shown(`the Go ctl had our daemons upgrade to ${version}`);
  shown(`after our restore and upgrade, ${await rollUnharmed(mixed, 'abc', 'go')}`);

  await mixed.ctl('ours', 'restore-backup', ofOurs);
  // A Go leader reads commands only when it begins to lead.
  await mixed.replace(hosts[0], 'go');
  await untilRestored(mixed, 'backed up by ours');
  shown('our ctl had the Go daemons restore a backup of ours');
  shown(`after their restore, ${await rollUnharmed(mixed, 'bca', 'ours')}`);
};

const goLeader: Scene = async (mixed, shown) => {
  const { cluster, hosts } = mixed;
  const backup = await backUpValue(mixed, 'backed up');
  const ids = await memberIdsOf(hosts[0]);
  await mixed.ctl('go', 'restore-backup', backup);
  await mixed.replace(hosts[2], 'ours');
  await cluster.until('the objection', ({ waitingFor }) => waitingFor.includes('has been queued'), SLOWLY);
  await mixed.replace(hosts[0], 'go');
  await until(
    'the new Go leader to be refused',
    () => mixed.goLog(hosts[0]).includes('has been queued'),
    SLOWLY,
  );
  await mixed.ctl('ours', 'delete-command', backup);
  await mixed.replace(hosts[0], 'go');
  await mixed.settle();
  expect([await valueOn(hosts[0], '/probe'), await memberIdsOf(hosts[0])]).to.eql(['later', ids]);
  shown('a restore queued before the swap did not run when the Go leader restarted');

  await mixed.stopGo(hosts[0]);
  const marker = path.join(cluster.storeDir, 'control/etcd-cluster-created');
  rmSync(marker);
  await mixed.replace(hosts[0], 'go');
  await mixed.settle();
  expect([existsSync(marker), await memberIdsOf(hosts[0])]).to.eql([true, ids]);
  shown('a Go leader that started without the created marker discarded nothing');

  await roll(mixed, 'b', 'ours');
  await mixed.ctl('ours', 'restore-backup', backup);
  await mixed.replace(hosts[0], 'go');
  await untilRestored(mixed, 'backed up');
  shown('two daemons of ours followed a Go leader through a restore');
  shown(`after that restore, ${await rollUnharmed(mixed, 'a', 'ours')}`);
};

export const SCENES: Record<string, Scene> = {
  'lowest-first': swapAndReturn('abc'),
  'lowest-last': swapAndReturn('cba'),
  'lowest-in-the-middle': swapAndReturn('bac'),
  restores,
  'go-leader': goLeader,
};
