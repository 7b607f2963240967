import semver from 'semver';
import type { ClusterStatus } from '../../src/generated/etcdmanager/v1/status.js';
import { until } from '../harness/until.js';
import { FAULTS } from './faults.js';
import type { Rebirth } from './ledger.js';
import { pick, type Round } from './schedule.js';
import type { World } from './world.js';

export interface Request {
  /** For etcd-manager-ctl. */
  args: string[];
  rebirth?: Rebirth;
  /** It leaves the cluster, for a time, with no member to spare. */
  fragile?: boolean;
  /** Whether a fault has stopped it, and the cluster waits for the operator to ask again. */
  isStopped?: (status: ClusterStatus) => boolean;
  /** What must hold afterwards if the command says that it worked. */
  holds: (after: ClusterStatus) => boolean | Promise<boolean>;
}

export const votersOf = ({ members }: ClusterStatus) => members.filter(({ role }) => role === 'voter');

export type Prepare = (world: World, before: ClusterStatus, chance: number) => Promise<Request> | Request;

const isLater = (before: ClusterStatus) => (after: ClusterStatus) => after.epoch > before.epoch;

const hasFailedSince =
  (before: ClusterStatus) =>
  ({ operation, lastOutcome, waitingFor }: ClusterStatus) =>
    !operation &&
    waitingFor !== '' &&
    lastOutcome?.result === 'failed' &&
    lastOutcome.id !== before.lastOutcome?.id;

const moveTo = (before: ClusterStatus, version: string): Request => ({
  args: ['upgrade', version, '--yes'],
  isStopped: hasFailedSince(before),
  holds: (after) => votersOf(after).every((voter) => voter.etcdVersion === version),
});

/** Periodic backups go on all the time, and prove nothing of a command. */
async function requestedBackups({ cluster }: World): Promise<string[]> {
  const { backups } = JSON.parse((await cluster.ctl('backup', 'list', '-o', 'json')).stdout);
  return backups.filter(({ reason }) => reason === 'requested').map(({ name }) => name);
}

/** A lone voter has little to show, so it grows again at once. A cluster on the series before goes up again at once. */
export function operationFor(
  { versions }: World,
  { operation, faults }: Round,
  status: ClusterStatus,
): Round['operation'] {
  if (votersOf(status).length === 1) return { kind: 'resize', chance: faults[0].chance };
  if (status.spec.etcdVersion === versions[0]) return { kind: 'upgrade', chance: faults[0].chance };
  const hasNoOtherPatch = operation?.kind === 'upgrade' && versions.length === 2;
  return hasNoOtherPatch ? { ...operation, kind: 'downgrade' } : operation;
}

/** Each is prepared on a healthy cluster. */
export const OPERATIONS: Record<string, Prepare> = {
  async backup(world) {
    const before = await until('the list of backups', () => requestedBackups(world));
    return {
      args: ['backup', 'create'],
      holds: async () => (await requestedBackups(world)).some((name) => !before.includes(name)),
    };
  },

  upgrade({ versions }, before, chance) {
    const others = versions.slice(1).filter((each) => each !== before.spec.etcdVersion);
    return moveTo(before, pick(others, chance));
  },

  /** Going back to a series before 3.5 copies the data into a new cluster. */
  downgrade: ({ versions: [older] }, before) => ({
    ...moveTo(before, older),
    rebirth: semver.lt(older, '3.5.0') ? {} : undefined,
  }),

  resize({ cluster }, before, chance) {
    const sizes = [1, 3, 3, 5].filter(
      (size) => size !== before.spec.memberCount && size <= cluster.hosts.length,
    );
    const size = pick(sizes, chance);
    return {
      args: ['resize', String(size), '--yes'],
      fragile: size === 1,
      isStopped: hasFailedSince(before),
      holds: (after) => votersOf(after).length === size,
    };
  },

  async replace({ cluster }, before, chance) {
    const { name } = pick(votersOf(before), chance);
    const membersAt = (status: ClusterStatus) => cluster.host(votersOf(status)[0].name).client().members();
    const { id } = await until(`${name}'s id`, async () =>
      (await membersAt(before)).find((member) => member.name === name),
    );
    return {
      args: ['member', 'replace', name, '--yes'],
      fragile: before.spec.memberCount < 5,
      holds: async (after) => (await membersAt(after)).every((member) => member.id !== id),
    };
  },

  defrag: (_world, before) => ({
    args: ['defrag', '--yes'],
    holds: ({ lastOutcome }) => lastOutcome?.result === 'done' && lastOutcome.id !== before.lastOutcome?.id,
  }),

  async restore({ cluster }, before) {
    const { code, stdout, stderr } = await cluster.ctl('backup', 'create', '-o', 'json');
    if (code !== 0) throw new Error(`a healthy cluster took no backup: ${stderr}`);
    const { name, revision } = JSON.parse(stdout);
    return {
      args: ['restore', name, '--yes'],
      rebirth: { keepsUpTo: BigInt(revision) },
      holds: isLater(before),
    };
  },

  async rewind({ cluster }, before) {
    await cluster.until('the journal', ({ journal }) => journal?.restorableToRevision >= before.revision);
    const { journal } = await cluster.status();
    const revision =
      journal?.restorableFromRevision > before.revision ? journal.restorableFromRevision : before.revision;
    return {
      args: ['restore', `--to-revision=${revision}`, '--yes'],
      rebirth: { keepsUpTo: revision, exactly: true },
      holds: isLater(before),
    };
  },

  /** All voters but one lose their disks. */
  async recover(world, before, chance) {
    const voters = votersOf(before).map(({ name }) => world.cluster.host(name));
    const survivor = voters.includes(world.elder) ? world.elder : pick(voters, chance);
    const others = voters.filter((host) => host !== survivor);
    const heals = await Promise.all(
      others.map(async (host) => FAULTS['wipe-disk'].inject(host, world, chance)),
    );
    const { revision } = await until("the survivor's revision", () => survivor.client().status());
    for (const heal of heals) heal();
    await world.cluster.until('the loss to show', ({ waitingFor }) => waitingFor.includes('quorum is lost'));
    return {
      args: ['recover', '--yes'],
      rebirth: { keepsUpTo: revision },
      fragile: true,
      isStopped: ({ operation, waitingFor }) => !operation && waitingFor.includes('quorum is lost'),
      holds: isLater(before),
    };
  },
};
