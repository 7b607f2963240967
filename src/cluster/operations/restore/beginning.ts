import { invalid, ManagerError, refused } from '../../../runtime/errors.js';
import { drop, keep } from '../actions.js';
import { yieldToRestore } from '../import/yielding.js';
import { valueOf } from '../../known.js';
import { electorateOf, reportOf, reportsOf, type Observation } from '../../observation.js';
import { knowsAnyHost } from '../../ownership.js';
import { byName, listOf, namesOf } from '../../phrases.js';
import { isMajority } from '../../quorum.js';
import { firstRecord, type ClusterRecord } from '../../record.js';
import { diskIdOf, tokenOf } from '../../report.js';
import { clusterOf, rosterOf } from '../../roster.js';
import { specProblem, type ClusterSpec } from '../../spec.js';
import { both, type Action } from '../../verdict.js';
import { joinIn } from '../join/state.js';
import { versionToRestore } from '../upgrade/last-run.js';
import { rivalQuorum, showsLife, survivorsOf } from './old-voters.js';
import { describeRestore, isCommitted, restoreIn, type RestoreOperation } from './state.js';
import { commandIdOf, commandIds, queuedRestores } from './command-ids.js';

type Seat = ClusterRecord['voters'][number];

export interface Wish extends Pick<RestoreOperation, 'purpose' | 'source' | 'label' | 'quarantined'> {
  lost: string[];
  id?: string;
  /** Default: the spec's, unless the members have yet to run that. */
  etcdVersion?: string;
  /** For a store that has lost its spec. */
  fallbackSpec?: ClusterSpec | undefined;
}

export interface Beginning {
  operation: RestoreOperation;
  spec: ClusterSpec;
  lost: string[];
  action: Action;
}

/** The step that starts a restore, in place of any other exclusive operation. It creates the record if there is none. */
export function beginRestore(cluster: Observation, wish: Wish): Beginning {
  const { record, freshToken } = cluster;
  // What else the store's record says is under way, no daemon here has ever been told.
  const unheard = record && !knowsAnyHost(cluster, record) ? drop(...record.operations) : {};
  const yielded = wish.purpose === 'import' ? {} : yieldToRestore(record);
  const spec = specFor(cluster, wish);
  const oldToken = oldTokenOf(cluster);
  const oldVoters = oldVotersOf(cluster, oldToken);
  const running = restoreIn(record);
  checkLost(cluster, wish.lost, [...oldVoters, ...(running?.oldVoters ?? [])]);
  const lost = [...new Set([...(record?.lost ?? []), ...wish.lost])].filter(
    (name) => !showsLife(cluster, name),
  );
  if (running) refuseToReplace(cluster, running, lost);

  const operation: RestoreOperation = {
    kind: 'restore',
    id: wish.id ?? freshToken,
    startedMs: cluster.nowMs,
    exclusive: true,
    purpose: wish.purpose,
    source: wish.source,
    label: wish.label,
    etcdVersion:
      wish.etcdVersion ??
      versionToRestore(cluster, spec.etcdVersion, { isRecover: wish.purpose === 'recover' }),
    quarantined: wish.quarantined,
    phase: 'gathering',
    oldToken,
    oldVoters,
    survivors: survivorsOf(cluster, { oldToken, oldVoters }),
    sealed: false,
    token: freshToken,
    members: [],
    compared: [],
  };
  const spentCommands = [...(record?.spentCommands ?? []), ...confirmedCommands(cluster, wish)];
  const unspent = commandIds(cluster).filter((id) => !spentCommands.includes(id));
  const change = {
    ...(spentCommands.length > 0 && { spentCommands }),
    lost,
    voters: electorateFor(cluster, record?.voters ?? oldVoters),
    // A restore that was queued earlier must not undo this one afterwards.
    ignoredCommands: [...new Set([...(record?.ignoredCommands ?? []), ...unspent])],
  };
  const { clusterName } = cluster;
  const content = record
    ? change
    : firstRecord({ clusterName, clusterUid: freshToken, token: oldToken, spec, ...change });
  return { operation, spec, lost, action: both(yielded, unheard, keep(operation), { record: content }) };
}

/** The unsigned commands that this restore carries out. Left in the store, a Go leader would run them again. */
function confirmedCommands(cluster: Observation, { source }: Wish): string[] {
  const { unsignedCommands = [], ignoredCommands = [], spentCommands = [] } = cluster.record ?? {};
  return queuedRestores(cluster)
    .filter(({ backup }) => source.kind === 'stored' && source.plan.base === backup)
    .map(commandIdOf)
    .filter((id) => unsignedCommands.includes(id) && ![...ignoredCommands, ...spentCommands].includes(id));
}

function specFor(cluster: Observation, { fallbackSpec }: Wish): ClusterSpec {
  if (cluster.record) return clusterOf(cluster, cluster.record).spec;
  const { spec: stored } = cluster.store;
  const spec = stored.is === 'no' ? fallbackSpec : valueOf(stored);
  const problem = spec ? specProblem(spec) : stored.is === 'unknown' ? stored.reason : 'the store has none';
  if (spec && !problem) return spec;
  throw refused(
    `there is no usable spec to restore into: ${problem}`,
    'run `etcd-manager-ctl configure-cluster --member-count N --etcd-version V`',
  );
}

/** The record's token, unless the members hold data that another manager gave them. */
function oldTokenOf(cluster: Observation): string {
  const { record } = cluster;
  const names = electorateOf(cluster);
  const held = reportsOf(cluster)
    .filter(({ name }) => names.includes(name))
    .flatMap(({ disk }) => tokenOf(disk) ?? [])
    .filter((token) => !record?.retiredTokens.includes(token));
  if (record && held.includes(record.token)) return record.token;
  return held[0] ?? record?.token ?? `none-${cluster.freshToken}`;
}

/** Everyone who may be a voter of the old cluster. */
function oldVotersOf(cluster: Observation, token: string): Seat[] {
  const { record, expectedNames } = cluster;
  const [restore, join] = [restoreIn(record), joinIn(record)];
  if (restore && !isCommitted(restore)) return restore.oldVoters;
  const seats = record?.voters ?? [];
  const names = [
    ...(record ? [] : expectedNames),
    ...(join ? [join.joiner.name] : []),
    ...(rosterOf(cluster, token)?.voters.map(({ name }) => name) ?? []),
  ];
  const unseated = [...new Set(names)].filter((name) => !seats.some((seat) => seat.name === name));
  return [...seats, ...unseated.map((name) => seatOf(cluster, name))].sort(byName);
}

function seatOf(cluster: Observation, name: string): Seat {
  const disk = reportOf(cluster, name)?.disk;
  return { name, diskId: (disk && diskIdOf(disk)) ?? '' };
}

/** Without a majority nobody could lead the restore, so the daemons that answer become the electorate. */
function electorateFor(cluster: Observation, seats: Seat[]): Seat[] {
  const answering = namesOf(reportsOf(cluster));
  const names = namesOf(seats);
  return isMajority(names, answering) ? seats : answering.map((name) => seatOf(cluster, name));
}

export function checkLost(cluster: Observation, names: string[], voters: Seat[]): void {
  const stranger = names.find((name) => !voters.some((voter) => voter.name === name));
  if (stranger !== undefined) {
    throw invalid(
      `${JSON.stringify(stranger)} is not a voter of this cluster`,
      `the voters are ${listOf([...new Set(namesOf(voters))])}`,
    );
  }
  const alive = names.find(
    (name) => showsLife(cluster, name) && reportOf(cluster, name)?.disk.holds !== 'nothing',
  );
  if (alive !== undefined) {
    throw refused(`${alive} is not lost: its daemon answers, with data`, 'leave it out');
  }
}

/** Only a restore that cannot go on gives way to another, and never before the cluster that it replaced is gone. */
function refuseToReplace(cluster: Observation, running: RestoreOperation, lost: string[]): void {
  const description = describeRestore(running);
  if (!isCommitted(running)) {
    const isOrphaned = cluster.record && !knowsAnyHost(cluster, cluster.record);
    if (!cluster.leader || isOrphaned || running.phase === 'gathering') return;
    throw new ManagerError('conflict', `${description} is under way`, {
      hint: 'wait for it, or run `etcd-manager-ctl cancel`',
    });
  }
  const rivals = running.phase === 'retiring' ? rivalQuorum(cluster, running, lost) : [];
  if (rivals.length > 0) {
    throw new ManagerError('conflict', `${description} still waits for ${listOf(rivals)}`, {
      hint: `bring them back, or add --lost ${rivals.join(',')}`,
    });
  }
}
