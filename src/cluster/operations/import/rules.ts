import { pollJob } from '../../jobs.js';
import { reportOf, reportsOf } from '../../observation.js';
import { listOf, namesOf } from '../../phrases.js';
import { tokenOf, type Report } from '../../report.js';
import { drop, keep } from '../actions.js';
import { exclusiveIn } from '../entry.js';
import { beginRestore, type Wish } from '../restore/beginning.js';
import { setAsideName } from '../restore/state.js';
import { unfitBesides, type Cluster, type Roster } from '../../roster.js';
import { backupBefore } from '../safety-backup.js';
import { act, both, pass, tell, tellAll, wait, type Verdict } from '../../verdict.js';
import { announceImport, endImport, forgetCredentials } from './ending.js';
import { enforceDeadline, follow, isOverdue, loadAgain, replaceLostCopy } from './following.js';
import { closeCopy, formerSourceOf, reopen } from './former-source.js';
import { importIn, isPastReturn, type Import } from './state.js';
import { ensureJob, thaw, TRIM } from './jobs.js';

const RETRY_AFTER_MS = 10_000;
/** After this, a member that does not come up is left to repair. */
const OPENING_PATIENCE_MS = 30_000;

export function continueImport(cluster: Cluster, state: Import): Verdict {
  const { record, roster } = cluster;
  const freeze = enforceDeadline(cluster, state) ?? thaw(cluster, state);
  if (freeze) return freeze;
  switch (state.phase) {
    case 'closing':
      return closeCopy(cluster, state);
    case 'saving':
      return save(cluster, state);
    case 'loading':
      return load(cluster, state);
    case 'following':
      return roster ? follow(cluster, roster, state) : (replaceLostCopy(cluster, state) ?? pass);
    case 'trimming':
      return roster ? trim(cluster, roster, state) : (replaceLostCopy(cluster, state) ?? pass);
    case 'raising':
      return raise(cluster, state);
    case 'opening':
      return open(cluster, state);
    case 'aborting':
      return abort(cluster, state);
    case 'abandoned':
      if (record.token !== state.copyToken || record.token === state.originalToken)
        return act({ ...drop(state), quiet: true }, 'the import is over');
      return wait(
        'the import was given up, and clients are shut out of its unfinished copy',
        ...waysOn(state),
      );
  }
}

function waysOn({ originalToken }: Import): string[] {
  const again = 'run `etcd-manager-ctl import start --from URLS --replace`';
  return originalToken === undefined
    ? [again]
    : [`run \`etcd-manager-ctl restore ${setAsideName(originalToken)}\` for the earlier data`, `or ${again}`];
}

function save(cluster: Cluster, state: Import): Verdict {
  const { backup, error, verdict } = backupBefore(cluster, { id: state.id, step: 'import' });
  if (error)
    return endImport(cluster, state, {
      result: 'failed',
      message: `the backup before the import failed: ${error}`,
    });
  return backup || !cluster.roster
    ? act(keep(state, { phase: 'loading' }), "loading the source's snapshot")
    : verdict;
}

/** Runs a restore for the import. `done` once it has committed and ended, and `failure` if it ended without. */
function restoring(
  cluster: Cluster,
  state: Import,
  wish: Pick<Wish, 'source' | 'label' | 'quarantined'>,
): { verdict: Verdict; done?: true; failure?: string } {
  const { record, nowMs, freshToken } = cluster;
  const { restoreFrom, lastFailure } = state;
  if (restoreFrom !== undefined && restoreFrom !== record.token) return { verdict: pass, done: true };
  if (restoreFrom !== undefined) {
    const failure =
      record.outcomes.findLast(({ id }) => id.startsWith(`${state.id}-`))?.message ??
      'its restore ended early';
    const next = keep(state, { restoreFrom: undefined, lastFailure: { reason: failure, atMs: nowMs } });
    return { verdict: act({ ...next, quiet: true }, failure), failure };
  }
  if (lastFailure && Math.abs(nowMs - lastFailure.atMs) < RETRY_AFTER_MS)
    return { verdict: wait(`${lastFailure.reason}; trying again`) };
  const { action } = beginRestore(cluster, {
    ...wish,
    purpose: 'import',
    etcdVersion: state.etcdVersion,
    id: `${state.id}-${freshToken}`,
    lost: [],
  });
  const next = keep(state, { restoreFrom: record.token, lastFailure: undefined });
  return { verdict: act(both(action, next), `taking ${wish.label}`) };
}

function load(cluster: Cluster, state: Import): Verdict {
  const wish = { source: { kind: 'legacy' }, label: "the source's snapshot", quarantined: true } as const;
  const { verdict, done, failure } = restoring(cluster, state, wish);
  if (done) {
    const next = keep(state, { phase: 'following', restoreFrom: undefined, copyToken: cluster.record.token });
    return act(next, "the members hold the source's snapshot, with clients shut out");
  }
  const isUntouched = cluster.record.token === state.originalToken;
  if (failure && isUntouched && state.isRepeat) return reopen(state, 'failed', failure);
  return failure && isUntouched
    ? endImport(cluster, state, {
        result: 'failed',
        message: failure,
        advice: ['this cluster and the source are as they were'],
      })
    : verdict;
}

function trim(cluster: Cluster, { witness }: Roster, state: Import): Verdict {
  const { done, running, failed } = pollJob(TRIM, cluster, TRIM.idOf(state));
  if (done.length > 0)
    return act(
      keep(state, { phase: state.raise ? 'raising' : 'opening' }),
      'only the keys under the prefix are left',
    );
  const { name } =
    [...running, ...failed].find((attempt) => reportOf(cluster, attempt.name)?.probe.serving) ?? witness;
  const doing = 'dropping the keys outside the prefix';
  return ensureJob(cluster, state, { job: TRIM, name, doing }) ?? wait(doing);
}

/** Safety rule 9. Following needs the source's own numbers, so the revision can only be raised at the end. */
function raise(cluster: Cluster, state: Import): Verdict {
  const lost = isPastReturn(state, cluster.record.token) ? undefined : replaceLostCopy(cluster, state);
  if (lost) return lost;
  const { verdict, done, failure } = restoring(cluster, state, {
    source: { kind: 'members' },
    label: 'the copy, to raise its revision',
  });
  if (failure && isOverdue(cluster, state)) return loadAgain(cluster, state, failure);
  return done
    ? act(keep(state, { phase: 'opening', restoreFrom: undefined }), 'the revision is raised')
    : verdict;
}

function quarantinedOf(cluster: Cluster): Report[] {
  return reportsOf(cluster).filter(
    ({ disk }) => disk.holds === 'member' && disk.token === cluster.record.token && disk.quarantined,
  );
}

/** No client is served yet, so every member restarts at once. */
function open(cluster: Cluster, state: Import): Verdict {
  const closed = quarantinedOf(cluster);
  if (closed.length > 0)
    return act(
      tellAll(namesOf(closed), { kind: 'admit-clients' }),
      `letting clients in on ${listOf(closed)}`,
    );
  if (!cluster.roster) return pass;
  const isStarting = ({ disk, probe, process }: Report): boolean =>
    tokenOf(disk) === cluster.record.token &&
    !probe.serving &&
    process.phase === 'running' &&
    probe.status?.leaderId !== 0n &&
    !process.failures;
  const starting = reportsOf(cluster).filter(isStarting);
  if (starting.length > 0 && !exclusiveIn(cluster.record)) {
    const reason = `etcd is starting on ${listOf(starting)}`;
    if (state.openedMs === undefined)
      return act({ ...keep(state, { openedMs: cluster.nowMs }), quiet: true }, reason);
    if (Math.abs(cluster.nowMs - state.openedMs) < OPENING_PATIENCE_MS) return wait(reason);
  }
  if (state.givenUp) return endImport(cluster, state, state.givenUp);
  const frozen = state.frozenBy
    ? 'the source stays frozen, so that a forgotten client cannot write to it; `etcdctl alarm disarm` there undoes that'
    : 'shut the source down: this cluster does not get what is written to it from now on';
  const message = `the cluster serves the source's data as of its revision ${state.lastRevision}`;
  const advice = ['point the clients at this cluster', frozen];
  const done = announceImport(cluster, state, { result: 'done', message, advice });
  const formerSource = formerSourceOf(cluster, state);
  const unwatched = [cluster.record.formerSource ?? [], formerSource ? [] : state].flat();
  return act(
    { ...drop(state), ...done, record: { formerSource }, store: unwatched.flatMap(forgetCredentials) },
    message,
  );
}

function abort(cluster: Cluster, state: Import): Verdict {
  const { originalToken } = state;
  const { token } = cluster.record;
  const frozen = state.thawFailed
    ? ['the source may still be frozen; `etcdctl alarm disarm` there undoes that']
    : [];
  const cancelled = (message: string): Verdict =>
    endImport(cluster, state, { result: 'cancelled', message, advice: frozen });
  if (token === originalToken && state.isRepeat) return reopen(state, 'cancelled', 'the import was aborted');
  if (token === originalToken) return cancelled('the import was aborted before it changed anything');
  const abandon = (reason: string): Verdict => {
    const message = `the import was aborted, and clients stay shut out: ${reason}`;
    const outcome = announceImport(cluster, state, {
      result: 'cancelled',
      message,
      advice: [...waysOn(state), ...frozen],
    });
    return act(
      {
        ...keep(state, { phase: 'abandoned', copyToken: token }),
        ...outcome,
        store: forgetCredentials(state),
      },
      message,
    );
  };
  if (originalToken === undefined) return abandon('there is no earlier data to go back to');
  const wish = {
    source: { kind: 'set-aside', token: originalToken },
    label: setAsideName(originalToken),
  } as const;
  const { verdict, done, failure } = restoring(cluster, state, wish);
  if (done) return cancelled('the import was aborted, and the cluster holds its earlier data again');
  return failure ? abandon(failure) : verdict;
}

/** A member that was away when an import opened, or that another manager left closed, is opened in its turn. */
export function admitClients(cluster: Cluster, roster: Roster): Verdict {
  const closed = quarantinedOf(cluster).find(({ name }) => unfitBesides(roster, name).length === 0);
  if (!closed || importIn(cluster.record)) return pass;
  return act(tell(closed.name, { kind: 'admit-clients' }), `letting clients in on ${closed.name}`);
}
