import { hasBinary, installAdvice } from '../../condition.js';
import type { Attempt } from '../../jobs.js';
import { reportOf, reportsOf, type Observation } from '../../observation.js';
import { byName, listOf, namesOf, timeOf } from '../../phrases.js';
import { isMajority } from '../../quorum.js';
import { diskIdOf, tokenOf, type Job, type Report } from '../../report.js';
import type { Cluster } from '../../roster.js';
import { act, wait, type Verdict } from '../../verdict.js';
import { wrongMembers } from '../compare/finding.js';
import { fail } from './ending.js';
import { awaitHosts, awaitOldVoters, faultOf, holdersOf, survivorsOf } from './old-voters.js';
import type { LogEnd, RestoreOperation, RestoreSource } from './state.js';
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

/** Only its log is damaged. Its database lacks at most the last moment's writes. */
export function isSalvageable({ record }: Observation, { name, disk }: Report): boolean {
  return disk.holds === 'member' && disk.isDatabaseSound === true && !wrongMembers(record).includes(name);
}

/** The hosts that have set the cluster's present data aside, other than as a member whose data was bad. */
export function keepersOf(cluster: Observation, token: string): Report[] {
  return reportsOf(cluster).filter(({ name, host }) => {
    const healedMs = cluster.record?.hashes?.healed?.find((each) => each.name === name)?.atMs ?? -Infinity;
    return host.setAside?.some((copy) => copy.token === token && copy.atMs > healedMs);
  });
}

/** A voter whose log is gone sets its database aside and takes a new disk id. That database may be ahead of every survivor. */
export function votersWithoutLog(cluster: Observation): Report[] {
  const { record } = cluster;
  if (!record || holdersOf(cluster, record.token).length === 0) return [];
  return keepersOf(cluster, record.token).filter(
    ({ name, disk }) =>
      disk.holds === 'nothing' &&
      record.voters.some((seat) => seat.name === name && seat.diskId !== disk.diskId) &&
      !wrongMembers(record).includes(name),
  );
}

/** The hosts that answer with a copy of the source. */
export function copiesOf(cluster: Observation, { source, oldToken }: RestoreOperation): string[] {
  if (!isOnVolumes(source)) return [];
  const keeps = ({ host }: Report, token: string): boolean =>
    host.setAside?.some((copy) => copy.token === token) ?? false;
  const hasCopy = (report: Report): boolean => {
    if (source.kind === 'set-aside') return keeps(report, source.token);
    const byDatabase = source.byDatabase?.includes(report.name) ?? false;
    if (tokenOf(report.disk) !== oldToken)
      return byDatabase && report.disk.holds === 'nothing' && keeps(report, oldToken);
    return byDatabase || source.from === report.name || !faultOf(cluster, report);
  };
  return namesOf(reportsOf(cluster).filter(hasCopy));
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
      passedOver: undefined,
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
  const [freshest] = rankCopies(cluster, operation, compared);
  const causes = failed.map(({ name, message }) => `${name}: ${message}`).join('; ');
  if (!freshest) {
    const cause = causes || `${named ?? 'every host with the data'} has stopped answering`;
    return fail(cluster, operation, cause, failed.some(isAboutData) ? askAgain(operation) : undefined);
  }
  // Safety rule 12: the plan promised the freshest, and that may be the one that cannot be read.
  const unread = failed.filter(({ name }) => operation.survivors.includes(name));
  if (purpose === 'recover' && !named && unread.length > 0 && !isMajority(namesOf(oldVoters), whole))
    return fail(cluster, operation, causes, askAgain(operation, freshest.name));
  const extent = isDatabase(freshest)
    ? `whose database ends at entry ${freshest.index}`
    : `whose log ends at entry ${freshest.index} of term ${freshest.term}`;
  return act(
    advance(operation, { phase: 'preparing', compared, origin: freshest.name }),
    `taking the data of ${freshest.name}, ${extent}${causes && `; passing over ${causes}`}`,
  );
}

/** The copies that have been read and may be taken, freshest first. */
function rankCopies(
  cluster: Cluster,
  operation: RestoreOperation,
  names: string[],
): (LogEnd & { name: string })[] {
  const { source, passedOver = [] } = operation;
  const from = source.kind === 'members' ? source.from : undefined;
  const { done } = progressOf(cluster, operation, READ_LOG, names);
  const copies = done
    .filter(({ name }) => (from ?? name) === name && !passedOver.includes(name))
    .map(({ name, result }) => ({ name, ...result }))
    .sort((a, b) => Number(b.term - a.term || b.index - a.index));
  const logs = copies.filter((copy) => !isDatabase(copy));
  const hasAll = holdEveryWrite(cluster, operation, logs);
  // A database goes after the last log that is shown to hold all of it. A fresher log than that one holds it too.
  const placeOf = (copy: (typeof copies)[number]): number =>
    isDatabase(copy)
      ? Math.max(
          hasAll ? 0 : -1,
          logs.findLastIndex((log) => holdsDatabase(log, copy)),
        ) + 0.5
      : logs.indexOf(copy);
  return copies.sort((a, b) => placeOf(a) - placeOf(b));
}

function isDatabase({ term }: LogEnd): boolean {
  return term === 0n;
}

/** A database holds only committed entries. That a log is longer proves nothing: a deposed leader's tail was never committed. */
function holdsDatabase({ term, index, committed = 0n }: LogEnd, database: LogEnd): boolean {
  const { appliedTerm } = database;
  if (index < database.index) return false;
  return committed >= database.index || (appliedTerm !== undefined && term >= appliedTerm);
}

/** The freshest log of a majority has every acknowledged write. */
function holdEveryWrite(cluster: Cluster, operation: RestoreOperation, copies: { name: string }[]): boolean {
  const whole = namesOf(copies).filter((name) => survivorsOf(cluster, operation).includes(name));
  return operation.source.kind === 'members' && isMajority(namesOf(operation.oldVoters), whole);
}

/** Too little room, or a store that does not answer, says nothing against the copy. */
function isAboutData({ code }: Pick<Job, 'code'>): boolean {
  return code === 'damaged' || code === 'failed' || code === 'not-found';
}

/** The next source, where it may lose more than was confirmed. */
function askAgain({ purpose }: RestoreOperation, next?: string): string | undefined {
  if (purpose === 'recover' && next)
    return `run \`etcd-manager-ctl recover --from ${next}\` to take the next survivor, which may lack the last writes`;
  return purpose === 'downgrade'
    ? undefined
    : 'run `etcd-manager-ctl restore latest` to take what the store holds';
}

/** Safety rule 12: another copy is taken unasked only if it has every write that the one that failed was sure to have. */
function takeNextCopy(cluster: Cluster, operation: RestoreOperation, failure: Attempt<undefined>): Verdict {
  const { name: origin, message, hint } = failure;
  const copies = rankCopies(cluster, operation, operation.compared);
  const tried = copies.find(({ name }) => name === origin);
  const rest = copies.filter((copy) => copy !== tried);
  const [next] = rest;
  const isAsFresh = next && next.index === tried?.index && (next.term === tried.term || isDatabase(next));
  if (next && tried && (isAsFresh || holdEveryWrite(cluster, operation, rest))) {
    const passedOver = [...(operation.passedOver ?? []), origin];
    return act(
      advance(operation, { origin: next.name, passedOver }),
      `going on with the data of ${next.name}, which loses no more; ${origin}: ${message}`,
    );
  }
  // A hint is about the store or the host, which another source would meet too.
  const advice = isAboutData(failure) ? (hint ?? askAgain(operation, next?.name)) : hint;
  return fail(cluster, operation, `${origin}: ${message}`, advice);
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
    if (isOnVolumes(source)) return takeNextCopy(cluster, operation, failed[0]);
    return fail(cluster, operation, `${origin}: ${failed[0].message}`, failed[0].hint);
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
