import { isDeepStrictEqual } from 'node:util';
import semver from 'semver';
import type { EtcdMember } from '../../../src/cluster/etcd-facts.js';
import { ManagerError, type ErrorCode } from '../../../src/runtime/errors.js';
import { majorityOf, votersOf, withMember, type Entry } from './data.js';
import type { EtcdProcess } from './process.js';

/**
 * A change of members in etcd's two steps: `admit` is the strict check by the member that takes the call,
 * and `apply` comes once the entry is committed. It gives undefined for a change that was made before.
 */
export interface Reconfiguration {
  admit?(via: EtcdProcess, nowMs: number): void;
  apply(head: Entry, leader: EtcdProcess): Partial<Entry> | undefined;
}

const HEALTH_INTERVAL_MS = 5000;
const NOT_STARTED = 're-configuration failed due to not enough started members';

export const etcdSays = (code: ErrorCode, text: string) => new ManagerError(code, `etcdserver: ${text}`);

const ranges = new Map<string, boolean>();
export function runs({ launch }: EtcdProcess, range: string): boolean {
  const key = `${launch.version} ${range}`;
  if (!ranges.has(key)) ranges.set(key, semver.satisfies(launch.version, range));
  return ranges.get(key);
}

/** Follows a change of the members. Early releases of 3.5 do not store a change to a member that they have. */
export function storeMembers(process: EtcdProcess): void {
  const { data } = process;
  const { members, parent } = data.head;
  const forgets = runs(process, '>=3.5.0 <3.5.20');
  const isWrong = (member: EtcdMember) => {
    const before = parent.members.find(({ id }) => id === member.id);
    const wasWrong = data.misstored?.includes(member.id);
    if (before === member) return wasWrong;
    return forgets && before && (wasWrong || !isDeepStrictEqual(before, member));
  };
  data.misstored = members.filter(isWrong).map(({ id }) => id);
}

const steadyVoters = (via: EtcdProcess, nowMs: number) =>
  votersOf(via.applied).filter(({ id }) => via.linkedSinceMs(id) <= nowMs - HEALTH_INTERVAL_MS).length;

export function addition(id: bigint, peerUrls: string[], isLearner: boolean): Reconfiguration {
  const exists = (head: Entry) => head.members.some((member) => member.peerUrls[0] === peerUrls[0]);
  return {
    admit(via, nowMs) {
      if (exists(via.applied)) return;
      const voters = votersOf(via.applied);
      const started = voters.filter(({ name }) => name).length;
      if (!isLearner && voters.length > 1 && started < majorityOf(voters.length + 1))
        throw etcdSays('refused', NOT_STARTED);
      const isLenient = runs(via, '~3.5.30 || >=3.6.11');
      const needed = isLenient ? Math.min(voters.length, majorityOf(voters.length + 1)) : voters.length;
      if (steadyVoters(via, nowMs) < needed) throw etcdSays('unavailable', 'unhealthy cluster');
    },
    apply(head) {
      if (exists(head)) return undefined;
      if (isLearner && head.members.some((member) => member.isLearner))
        throw etcdSays('refused', 'too many learner members in cluster');
      return { members: [...head.members, { id, name: '', peerUrls, isLearner }] };
    },
  };
}

export function removal(id: bigint): Reconfiguration {
  return {
    admit(via, nowMs) {
      const voters = votersOf(via.applied);
      const staying = voters.filter((voter) => voter.id !== id);
      if (staying.length === voters.length) return;
      if (staying.filter(({ name }) => name).length < majorityOf(staying.length))
        throw etcdSays('refused', NOT_STARTED);
      if (via.linkedSinceMs(id) < Infinity && steadyVoters(via, nowMs) - 1 < majorityOf(staying.length))
        throw etcdSays('unavailable', 'unhealthy cluster');
    },
    apply(head) {
      const members = head.members.filter((member) => member.id !== id);
      return members.length < head.members.length ? { members, removed: [...head.removed, id] } : undefined;
    },
  };
}

export function promotion(id: bigint, isInSync: (leader: EtcdProcess) => boolean): Reconfiguration {
  return {
    apply(head, leader) {
      const member = head.members.find((each) => each.id === id);
      if (!member) throw etcdSays('not-found', 'member not found');
      if (!member.isLearner) return undefined;
      if (!isInSync(leader))
        throw etcdSays('unavailable', 'can only promote a learner member which is in sync with leader');
      return withMember(head, id, { isLearner: false });
    },
  };
}

export function move(id: bigint, peerUrls: string[]): Reconfiguration {
  return {
    apply(head, leader) {
      if (!head.members.some((member) => member.id === id)) throw etcdSays('not-found', 'member not found');
      const holder = head.members.find((member) => member.peerUrls[0] === peerUrls[0]);
      if (holder && holder.id !== id) throw etcdSays('refused', 'Peer URLs already exists');
      const promotes = !runs(leader, '~3.5.31 || >=3.6.12');
      return withMember(head, id, promotes ? { peerUrls, isLearner: false } : { peerUrls });
    },
  };
}
