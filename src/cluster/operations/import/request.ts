import { formatDuration } from '../../../runtime/duration.js';
import { invalid, ManagerError, refused } from '../../../runtime/errors.js';
import { OPENS_EVERY_KEY } from '../../auth-state.js';
import { hasBinary, installAdvice } from '../../condition.js';
import { reportsOf, type Observation } from '../../observation.js';
import { countOf, listOf } from '../../phrases.js';
import { keep, newEntry } from '../actions.js';
import { joinIn, joinProgress } from '../join/state.js';
import { underWay } from '../refusals.js';
import { giveUp } from '../restore/ending.js';
import { isCommitted, restoreIn, setAsideName } from '../restore/state.js';
import { clusterOf } from '../../roster.js';
import { minorOf } from '../../spec.js';
import { both, type Proposal } from '../../verdict.js';
import { isCopyVerified } from './following.js';
import { WATCH_FOR_MS } from './former-source.js';
import { activeImportIn, describeImport, importIn, isPastReturn, type Import, type Legacy } from './state.js';

export interface ImportRequest {
  legacy: Legacy;
  /** Its version, size and key count in words. */
  description: string;
  warnings: string[];
  prefix: string;
  replace: boolean;
  /** Of this cluster. Undefined if it cannot say. */
  keyCount: number | undefined;
  /** Whether this cluster has users of its own, and whether auth is on here and off in the source. */
  hasUsers?: boolean | undefined;
  dropsAuth?: boolean | undefined;
}

export function proposeImport(observation: Observation, request: ImportRequest): Proposal {
  const { legacy, prefix, replace, keyCount, hasUsers } = request;
  const { record } = observation;
  if (!record) {
    throw refused(
      'there is no cluster to import into yet',
      '`etcd-manager-ctl status` says what it waits for; with --import-from, daemons form theirs from the source',
    );
  }
  const { roster, spec } = clusterOf(observation, record);
  const running = activeImportIn(record);
  if (running)
    throw underWay({ phase: running.phase, description: describeImport(running), cancellable: true });
  // After a restore, what the members hold is no longer an abandoned copy but data to keep.
  const earlier = importIn(record)?.copyToken === record.token ? importIn(record) : undefined;
  // Nobody finishes joining an abandoned copy, so waiting for that would never end.
  const join = earlier ? undefined : joinIn(record);
  if (join) throw underWay(joinProgress(join));
  if (roster?.witness.probe.status?.clusterId === legacy.clusterId)
    throw invalid('the source is this very cluster', "give the legacy cluster's URLs to --from");
  const isEmpty = keyCount === 0 && !hasUsers;
  if (!isEmpty && !replace) {
    const holds =
      keyCount === undefined
        ? 'cannot say whether it holds keys'
        : keyCount === 0
          ? 'has etcd users of its own'
          : `holds ${countOf(keyCount, 'key')}`;
    throw refused(`this cluster ${holds}`, 'add --replace to have its data set aside');
  }
  const lacking = reportsOf(observation).filter((report) => !hasBinary(report, spec.etcdVersion));
  if (lacking.length > 0)
    throw refused(
      `etcd ${spec.etcdVersion} is missing on ${listOf(lacking)}`,
      installAdvice(spec.etcdVersion),
    );

  // Only a quorum can show that this cluster has never been written to.
  const raise = earlier ? earlier.raise : roster?.witness.probe.status?.revision !== 1n;
  const originalToken = earlier ? earlier.originalToken : record.token;
  const phase = (keyCount || hasUsers) && !earlier ? 'saving' : 'loading';
  const state: Import = {
    ...newEntry(observation, 'import'),
    legacy,
    unattended: false,
    prefix,
    etcdVersion: spec.etcdVersion,
    phase,
    originalToken,
    raise,
  };
  return {
    summary: `${describeImport(state).replace('importing', 'import')}: ${request.description}`,
    subject: [request.legacy.urls, request.legacy.clusterId, request.prefix, request.replace],
    steps: [
      ...(phase === 'saving' ? ['back this cluster up'] : []),
      "shut this cluster's clients out, and load the source's snapshot on every member",
      'follow the source, compare the copy with it, and wait for `import cutover`',
    ],
    warnings: [
      ...request.warnings,
      ...(request.dropsAuth ? [OPENS_EVERY_KEY] : []),
      ...(prefix
        ? ["the source's whole snapshot, with the keys outside the prefix, goes among this cluster's backups"]
        : []),
      ...(isEmpty ? [] : [`this cluster's data is set aside, as ${setAsideName(record.token)}`]),
      ...(raise
        ? [
            'this cluster has served before, so the cut-over copies the data once more to raise its revision, which lengthens the pause',
          ]
        : []),
    ],
    action: keep(state),
    operationId: state.id,
  };
}

function runningImport({ record }: Observation): Import {
  const state = activeImportIn(record);
  if (state) return state;
  throw refused('no import is running', '`etcd-manager-ctl import start` begins one');
}

export function proposeCutover(
  cluster: Observation,
  request: { freeze: boolean; quietMs: number; limitMs: number; warnings?: string[] },
): Proposal {
  const { freeze, quietMs, limitMs, warnings = [] } = request;
  const state = runningImport(cluster);
  if (state.lastRevision !== undefined || state.cutover?.deadlineMs !== undefined)
    throw new ManagerError('conflict', 'a cut-over is under way', {
      hint: '`etcd-manager-ctl status --watch` follows it',
    });
  if (state.phase !== 'following' || state.frozenBy || !isCopyVerified(cluster, state)) {
    throw refused('the copy is not ready for a cut-over', '`etcd-manager-ctl status` says what it waits for');
  }
  if (freeze && minorOf(state.legacy.version) < 3) {
    throw refused(
      `the source runs etcd ${state.legacy.version}, and only 3.3 or later can be frozen`,
      "stop the source's clients instead, and cut over without --freeze",
    );
  }
  const id = cluster.freshToken;
  const cutover = { id, freeze, quietMs: freeze ? 0 : quietMs, deadlineMs: cluster.nowMs + limitMs };
  return {
    summary: `cut over from ${state.legacy.urls.join(',')}`,
    steps: [
      freeze
        ? 'make the source refuse writes'
        : `wait until the source has had no write for ${formatDuration(quietMs)}`,
      `copy its last writes and compare, or give up after ${formatDuration(limitMs)}`,
      ...(state.prefix ? ['drop the keys outside the prefix'] : []),
      ...(state.raise ? ["raise the revision above this cluster's earlier one"] : []),
      'let clients in; from here on there is no way back',
    ],
    warnings: [
      ...warnings,
      freeze
        ? "the freeze is etcd's CORRUPT alarm: the source's /health fails while it is raised, and it stays raised after the cut-over"
        : state.unattended
          ? 'if the source takes a write after the cut-over, it is followed again, unless a client has written here by then'
          : `this cluster does not get writes that the source takes after the cut-over; for ${formatDuration(WATCH_FOR_MS)}, the status turns degraded if there is one`,
    ],
    action: keep(state, { cutover, frozenBy: freeze ? id : undefined }),
    operationId: id,
  };
}

export function proposeAbort(cluster: Observation): Proposal {
  const state = runningImport(cluster);
  if (isPastReturn(state, cluster.record?.token))
    throw refused(
      'the import cannot be aborted: clients may have written to the copy',
      '`etcd-manager-ctl status` says what it still waits for',
    );
  if (state.phase === 'aborting') {
    // A command that is merely repeated must not leave the source frozen.
    const skipsThaw = state.frozenBy !== undefined && state.thawFailed;
    return {
      summary: skipsThaw
        ? "go on with the abort, and leave the source's freeze as it is"
        : 'the import is being aborted',
      steps: ['wait for the abort to end'],
      warnings: skipsThaw ? ['the source may stay frozen; `etcdctl alarm disarm` there undoes that'] : [],
      action: keep(state, skipsThaw ? { frozenBy: undefined } : {}),
      operationId: state.id,
    };
  }
  const operation = restoreIn(cluster.record);
  const undo =
    operation && !isCommitted(operation)
      ? giveUp(cluster, operation, { result: 'cancelled', message: 'the import was aborted' })
      : {};
  const isUntouched = cluster.record?.token === state.originalToken;
  const next = keep(state, {
    phase: 'aborting',
    cutover: undefined,
    restoreFrom: undefined,
    lastFailure: undefined,
    lastRevision: undefined,
  });
  return {
    summary: `stop ${describeImport(state)}`,
    steps: [
      ...(state.frozenBy ? ["undo the source's freeze"] : []),
      isUntouched
        ? 'let clients in again'
        : state.originalToken
          ? "bring back this cluster's earlier data"
          : 'keep clients shut out, since there is no earlier data',
    ],
    warnings: [],
    action: both(undo, next),
    operationId: state.id,
  };
}
