import { hasBinary, installAdvice } from '../../condition.js';
import { reportOf, reportsOf, type Observation } from '../../observation.js';
import { byName, listOf, namesOf, timeOf } from '../../phrases.js';
import { isMajority } from '../../quorum.js';
import { diskIdOf, tokenOf, type Job, type Report } from '../../report.js';
import type { Cluster } from '../../roster.js';
import { act, wait, type Verdict } from '../../verdict.js';
import { fail } from './ending.js';
import { awaitHosts, awaitOldVoters, faultOf, holdersOf, survivorsOf } from './old-voters.js';
import { type RestoreOperation, type RestoreSource } from './state.js';
import { advance, awaitOrRegather, orderStep, PREPARE, progressOf, READ_LOG, regather } from './steps.js';

/** The daemons that the new epoch would start with: those that answer, old voters first. The rest join later. */
export function chooseMembers(
  cluster: Observation,
  { oldVoters, oldToken, etcdVersion }: RestoreOperation,
  count: number,
): Report[] {
  const isOld = ({ name }: Report): boolean => oldVoters.some((old) => old.name === name);
  return reportsOf(cluster)
    .filter((report) => report.disk.holds !== 'unknown' && hasBinary(report, etcdVersion))
    .filter((report) => isOld(report) || (tokenOf(report.disk) ?? oldToken) === oldToken)
    .sort((a, b) => Number(isOld(b)) - Number(isOld(a)))
    .slice(0, count)
    .sort(byName);
}

function isOnVolumes(source: RestoreSource): source is RestoreSource & { kind: 'members' | 'set-aside' } {
  return source.kind === 'members' || source.kind === 'set-aside';
}

/** The hosts that answer with a copy of the source. */
export function copiesOf(cluster: Observation, { source, oldToken }: RestoreOperation): string[] {
  if (!isOnVolumes(source)) return [];
  const reports =
    source.kind === 'members'
      ? holdersOf(cluster, oldToken).filter(
          (holder) => holder.name === source.from || !faultOf(cluster, holder),
        )
      : reportsOf(cluster).filter(({ host }) => host.setAside?.some(({ token }) => token === source.token));
  return namesOf(reports);
}

/** A copy that has appeared since the choice may be the freshest. */
export function lateCopies(cluster: Observation, operation: RestoreOperation): string[] {
  return copiesOf(cluster, operation).filter((name) => !operation.compared.includes(name));
}

export function gather(cluster: Cluster, operation: RestoreOperation): Verdict {
  const { source, etcdVersion, purpose } = operation;
  const blocked = awaitOldVoters(cluster, operation);
  if (blocked) return purpose === 'downgrade' ? fail(cluster, operation, 'too few members answer') : blocked;
  const chosen = chooseMembers(cluster, operation, cluster.spec.memberCount);
  if (chosen.length === 0)
    return wait(`no host that answers has etcd ${etcdVersion}`, installAdvice(etcdVersion));
  const prepared = lateCopies(cluster, operation).length > 0 ? undefined : operation.prepared;
  const members = chosen.map(({ name, disk, urls }) => ({ name, diskId: diskIdOf(disk) ?? '', urls }));
  const phase = prepared ? 'staging' : isOnVolumes(source) ? 'reading' : 'preparing';
  const origin = isOnVolumes(source) ? operation.origin : members[0]?.name;
  const sealed = source.kind === 'members' || source.kind === 'legacy';
  return act(
    advance(operation, {
      phase,
      token: cluster.freshToken,
      floorRevision: undefined,
      members,
      prepared,
      origin,
      sealed,
    }),
    `${listOf(members)} will start the new epoch${sealed && !operation.sealed ? '; shutting clients out' : ''}`,
  );
}

/** Compares the copies. Sealed members stop etcd first, so no write can follow the one that is taken. */
export function readLogs(cluster: Cluster, operation: RestoreOperation): Verdict {
  const { source, oldVoters, purpose } = operation;
  const compared = copiesOf(cluster, operation);
  const { done, failed, running, unstarted, silent } = progressOf(cluster, operation, READ_LOG, compared);
  if (unstarted.length > 0)
    return act(
      orderStep(operation, READ_LOG, unstarted),
      `reading how far the data on ${listOf(unstarted)} goes`,
    );
  if (running.length > 0) return wait(`reading how far the data on ${listOf(running)} goes`);
  if (silent.length > 0) return awaitOrRegather(cluster, operation, silent);
  if (awaitOldVoters(cluster, operation)) return regather(operation, 'too few of the old voters answer');
  const missing = missingSurvivors(cluster, operation);
  if (missing.length > 0) return awaitHosts(cluster, operation, missing, 'may have the freshest data');

  // Only a majority is sure to include a member with every acknowledged write.
  // A volume that is a copy may have forgotten some, and so does not count.
  const whole = survivorsOf(cluster, operation).filter((name) => namesOf(done).includes(name));
  if (source.kind === 'members' && purpose !== 'recover' && !isMajority(namesOf(oldVoters), whole))
    return fail(cluster, operation, 'too few members could read their logs');
  const named = source.kind === 'members' ? source.from : undefined;
  const [freshest] = done
    .filter(({ name }) => (named ?? name) === name)
    .map(({ name, result }) => ({ name, ...result }))
    .sort((a, b) => Number(b.term - a.term || b.index - a.index));
  const causes = failed.map(({ name, message }) => `${name}: ${message}`).join('; ');
  if (!freshest) {
    return fail(cluster, operation, causes || `${named ?? 'every host with the data'} has stopped answering`);
  }
  return act(
    advance(operation, { phase: 'preparing', compared, origin: freshest.name }),
    `taking the data of ${freshest.name}, whose log ends at entry ${freshest.index} of term ${freshest.term}${causes && `; passing over ${causes}`}`,
  );
}

/** A recover's plan promises the freshest of the survivors, so one that has gone silent since is not left out. */
function missingSurvivors(
  cluster: Cluster,
  { purpose, source, survivors, compared }: RestoreOperation,
): string[] {
  if (purpose !== 'recover' || source.kind !== 'members') return [];
  return (source.from ? [source.from] : [...new Set([...survivors, ...compared])]).filter(
    (name) =>
      (reportOf(cluster, name)?.disk.holds ?? 'unknown') === 'unknown' &&
      !cluster.record.lost?.includes(name),
  );
}

/** An earlier backup and the journal give the very same moment as a backup that has turned out to be damaged. */
export function fallBack(
  operation: RestoreOperation,
  { code, message }: Pick<Job, 'code' | 'message'>,
): Verdict | undefined {
  const { source } = operation;
  const [base, ...fallbacks] = source.kind === 'stored' && code === 'damaged' ? source.plan.fallbacks : [];
  if (base === undefined || source.kind !== 'stored') return undefined;
  const plan = { ...source.plan, base, fallbacks };
  const label = `revision ${plan.revision} (${timeOf(plan.timeMs)}, from backup ${base} and the journal)`;
  return act(
    advance(operation, { phase: 'gathering', source: { ...source, plan }, label, prepared: undefined }),
    `going on with backup ${base} and the journal: ${message}`,
  );
}

/** One host turns the source into a backup, so that every member stages the very same bytes. */
export function prepare(cluster: Cluster, operation: RestoreOperation): Verdict {
  const { origin = '', source } = operation;
  const { done, failed, running, silent } = progressOf(cluster, operation, PREPARE, [origin]);
  if (done[0]) {
    const prepared = done[0].result;
    return act(
      advance(operation, { phase: 'staging', prepared }),
      `the members will stage backup ${prepared.backup}`,
    );
  }
  if (failed[0]) {
    const { message, hint } = failed[0];

    const other =
      source.kind === 'members' ? '`etcd-manager-ctl recover --from NAME` takes another member' : undefined;
    return fail(cluster, operation, `${origin}: ${message}`, hint ?? other);
  }
  if (silent.length > 0) return awaitOrRegather(cluster, operation, silent);
  if (running[0]) return wait(`${origin} is ${running[0].message || 'preparing the snapshot'}`);
  if (isOnVolumes(source) && !copiesOf(cluster, operation).includes(origin))
    return regather(operation, `${origin} no longer has the data`);
  // A daemon that has restarted may have another disk, such as an older copy of the one that was read.
  if (isOnVolumes(source) && progressOf(cluster, operation, READ_LOG, [origin]).done.length === 0)
    return regather(operation, `${origin} has restarted since its log was read`);
  return act(orderStep(operation, PREPARE, [origin]), `preparing the snapshot on ${origin}`);
}
