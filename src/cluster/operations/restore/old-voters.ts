import { conditionsOf } from '../../condition.js';
import { reportOf, reportsOf, type Observation } from '../../observation.js';
import { listOf, namesOf } from '../../phrases.js';
import { quorumOf } from '../../quorum.js';
import { tokenOf, type Report } from '../../report.js';
import { wrongMembers } from '../compare/finding.js';
import { act, tellAll, wait, type Verdict } from '../../verdict.js';
import { isCommitted, type RestoreOperation } from './state.js';

/** Whether the host is plainly not lost. A daemon whose volume is broken answers, and may still be. */
export function showsLife(cluster: Observation, name: string): boolean {
  const report = reportOf(cluster, name);
  return report !== undefined && (report.disk.holds !== 'unknown' || report.process.phase === 'running');
}

/**
 * Safety rule 8: the old voters that are unaccounted for, if they could form a quorum by themselves.
 *
 * A voter is accounted for if its daemon answers, since it will then learn of the commit; after the commit, only once
 * its old data is gone. The rest can serve the old data only if they are a quorum of the old cluster's real member
 * list. Without a quorum nobody can read that list, so this takes the smallest that it could be:
 *
 * - It is within `oldVoters`. A joiner stands in the record before etcd is told of it, and a seat is freed only after
 *   etcd has dropped its member.
 * - It may lack one of them, since members change one at a time and the seat follows before the next change: that one
 *   is a leaver that is gone already, or a joiner that does not vote yet.
 * - It may lack every one with a blank disk, since repair removes those and keeps their seats for their return. But a
 *   removal needs a quorum without the leaver, so repair never leaves fewer than two. Only from two seats, one may be left.
 *
 * A smaller list has a quorum that is no larger. So those who are too few for the smallest are too few for the real one.
 * With three seats one voter may be missing, with five two, and with five of which two are blank, one.
 */
export function rivalQuorum(cluster: Observation, operation: RestoreOperation, lost: string[]): string[] {
  const names = namesOf(operation.oldVoters);
  const unaccounted = names.filter((name) => {
    const disk = reportOf(cluster, name)?.disk;
    if (!disk || disk.holds === 'unknown') return !lost.includes(name) || showsLife(cluster, name);
    return isCommitted(operation) && tokenOf(disk) === operation.oldToken;
  });

  // After the commit every old voter turns blank, so only those that brought no data count.
  const hadData = (name: string): boolean => isCommitted(operation) && operation.survivors.includes(name);
  const blanks = names.filter((name) => !hadData(name) && reportOf(cluster, name)?.disk.holds === 'nothing');
  const fewestVoters = names.length <= 2 ? 1 : Math.max(2, names.length - Math.max(1, blanks.length));
  return unaccounted.length >= quorumOf(fewestVoters) ? unaccounted : [];
}

export function awaitOldVoters(cluster: Observation, operation: RestoreOperation): Verdict | undefined {
  const rivals = rivalQuorum(cluster, operation, cluster.record?.lost ?? []);
  if (rivals.length === 0) return undefined;
  if (rivals.every((name) => reportOf(cluster, name)?.disk.holds === 'member'))
    return act(tellAll(rivals, { kind: 'retire' }), `stopping the old cluster on ${listOf(rivals)}`);
  return awaitHosts(cluster, operation, rivals, 'could still serve the old data');
}

/** A wait that only the hosts' return or an operator ends. */
export function awaitHosts(
  cluster: Observation,
  operation: RestoreOperation,
  names: string[],
  why: string,
): Verdict {
  const silent = names.filter((name) => !reportOf(cluster, name));
  const broken = names.filter((name) => !silent.includes(name));
  return wait(
    `${listOf(names)} ${why}; ${conditionsOf(cluster.daemons, names)}`,
    ...(silent.length > 0 ? [`start the daemon on ${listOf(silent)}`] : []),
    ...(broken.length > 0
      ? [`repair the volume of ${listOf(broken)}; the daemon's log says what fails`]
      : []),
    `or destroy a host that is gone for good, and run \`etcd-manager-ctl member lost ${names[0]}\``,
    ...(isCommitted(operation) ? [] : ['or run `etcd-manager-ctl cancel`']),
  );
}

/** The daemons that answer with data under this token. */
export function holdersOf(cluster: Observation, token: string): Report[] {
  return reportsOf(cluster).filter(({ disk }) => tokenOf(disk) === token);
}

/** Safety rule 14: why this holder's data is known to be wrong, if it is. */
export function faultOf({ record }: Observation, { name, disk }: Report): string | undefined {
  if (disk.holds === 'member' && disk.damage) return `its data is damaged: ${disk.damage}`;
  return wrongMembers(record).includes(name) ? "its data differed from the majority's" : undefined;
}

/** The old voters whose etcd could count towards a quorum. */
export function survivorsOf(
  cluster: Observation,
  { oldToken, oldVoters }: Pick<RestoreOperation, 'oldToken' | 'oldVoters'>,
): string[] {
  return holdersOf(cluster, oldToken)
    .filter(
      ({ name, disk }) =>
        disk.holds === 'member' && !disk.cloned && !disk.damage && oldVoters.some((old) => old.name === name),
    )
    .map(({ name }) => name);
}

export function destroyAdvice(lost: string[]): string[] {
  const risk =
    'if a lost host returns and can reach neither the store nor the new members, it could serve the old data';
  return lost.length > 0 ? [`destroy ${listOf(lost)}: ${risk}`] : [];
}
