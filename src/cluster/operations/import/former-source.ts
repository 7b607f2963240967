import { ManagerError } from '../../../runtime/errors.js';
import { pollJob } from '../../jobs.js';
import { valueOf } from '../../known.js';
import { reportOf, reportsOf, type Observation } from '../../observation.js';
import { listOf, namesOf } from '../../phrases.js';
import { voterNames } from '../../record.js';
import type { Cluster, Roster } from '../../roster.js';
import { act, both, pass, tellAll, wait, type Action, type Proposal, type Verdict } from '../../verdict.js';
import { keep, newEntry } from '../actions.js';
import { forgetCredentials } from './ending.js';
import { activeImportIn, importIn, type FormerSource, type Import, type SourceSighting } from './state.js';
import { CHECK_COPY, ensureJob } from './jobs.js';

// A source that was only quiet at the cut-over can take writes again. Every daemon looks at it, and reports.

/** The watch of a source that an operator named needs its TLS files, which are not kept for ever. */
export const WATCH_FOR_MS = 24 * 3_600_000;
const NOTE_EVERY_MS = 60_000;
const CLOSING_PATIENCE_MS = 60_000;

/** What stays in the record as an import opens. A frozen source needs no watching. */
export function formerSourceOf({ record, nowMs }: Cluster, state: Import): FormerSource | undefined {
  const { legacy, unattended, prefix, lastRevision, authMarks } = state;
  if (state.frozenBy || lastRevision === undefined) return undefined;
  return {
    id: state.cutover?.id ?? state.id,
    legacy,
    unattended,
    prefix,
    authMarks,
    token: record.token,
    openedMs: nowMs,
    openedRevision: state.raisedTo ?? lastRevision,
    wasRaised: state.raise,
    checkedRevision: lastRevision,
    checkedMs: nowMs,
  };
}

function sightingsOf(cluster: Observation, { id }: FormerSource): SourceSighting[] {
  return reportsOf(cluster).flatMap(({ host }) => (host.formerSource?.id === id ? host.formerSource : []));
}

function note(former: FormerSource, change: Partial<FormerSource>): Action {
  return { record: { formerSource: { ...former, ...change } } };
}

function forget(former: FormerSource): Action {
  return { record: { formerSource: undefined }, store: forgetCredentials(former) };
}

/** It never waits, so it holds up no other rule. */
export function watchFormerSource(cluster: Cluster): Verdict {
  const { record, nowMs } = cluster;
  const former = record.formerSource;
  if (!former || importIn(record)) return pass;
  const sightings = sightingsOf(cluster, former);
  if (former.write) return followAgain(cluster, former, sightings);
  const write = sightings.find((sighting) => sighting.write)?.write;
  if (write) {
    const action = { ...note(former, { write }), store: forgetCredentials(former) };
    return act(action, `the import's source has changed since the cut-over: ${write}`);
  }
  const isOver = former.unattended
    ? voterNames(record).every(
        (name) => reportOf(cluster, name) && !reportOf(cluster, name)?.host.importOffer,
      )
    : nowMs - former.openedMs >= WATCH_FOR_MS;
  if (isOver) return act(forget(former), "the import's source is no longer watched");
  // A daemon that restarts goes on from here, and would take history that was compacted meanwhile for a write.
  const further = sightings.find(({ checkedRevision }) => checkedRevision > former.checkedRevision);
  if (!further || Math.abs(nowMs - former.checkedMs) < NOTE_EVERY_MS) return pass;
  const { checkedRevision } = further;
  return act(
    { ...note(former, { checkedRevision, checkedMs: nowMs }), quiet: true },
    "no client has written to the import's source",
  );
}

/** Only where no operator chose the moment of the cut-over, and only once. */
export function mayFollowAgain({ unattended, wasTried, token }: FormerSource, present: string): boolean {
  return unattended && !wasTried && token === present;
}

function followAgain(cluster: Cluster, former: FormerSource, sightings: SourceSighting[]): Verdict {
  const { record, roster } = cluster;
  if (!mayFollowAgain(former, record.token)) return pass;
  if (sightings.some(({ copy }) => copy === 'used'))
    return act(
      note(former, { wasTried: true }),
      'clients have written here too, so the source is not followed again',
    );
  const { paused } = cluster.store;
  const isIdle = record.operations.length === 0 && paused.is !== 'unknown' && !valueOf(paused);
  const isWhole = roster?.members.every(({ healthy }) => healthy);
  if (!isIdle || !isWhole || !sightings.some(({ copy }) => copy === 'unused')) return pass;
  const state: Import = {
    ...newEntry(cluster, 'import'),
    legacy: former.legacy,
    unattended: true,
    prefix: former.prefix,
    etcdVersion: record.spec.etcdVersion,
    phase: 'closing',
    originalToken: record.token,
    raise: former.wasRaised,
    isRepeat: true,
  };
  return act(
    both(note(former, { wasTried: true }), keep(state)),
    'no client has written here, so the source will be followed again',
  );
}

/** A client can write until the last member has closed, so the copy is looked at once more after that. */
export function closeCopy(cluster: Cluster, state: Import): Verdict {
  const { roster, nowMs } = cluster;
  if (Math.abs(nowMs - state.startedMs) >= CLOSING_PATIENCE_MS)
    return reopen(state, 'failed', 'clients could not be shut out of every member');
  if (!roster) return wait('etcd is restarting, with clients shut out');
  const open = openMembers(roster);
  const answering = namesOf(open.filter(({ report }) => report));
  if (answering.length > 0)
    return act(tellAll(answering, { kind: 'shut-out-clients' }), `shutting clients out on ${listOf(open)}`);
  if (open.length > 0) return wait(`${listOf(open)} must shut clients out`);
  const doing = 'checking that no client has written to the copy';
  const [job] = pollJob(CHECK_COPY, cluster, CHECK_COPY.idOf(state)).done;
  if (!job)
    return ensureJob(cluster, state, { job: CHECK_COPY, name: roster.witness.name, doing }) ?? wait(doing);
  if (job.result.copy !== 'unused') return reopen(state, 'failed', 'a client has written to the copy');
  // Readers may have seen the revisions at which leases ran out here, and the source has other changes there.
  const hasMoved = job.result.revision !== String(cluster.record.formerSource?.openedRevision);
  return act(
    keep(state, { phase: 'loading', raise: state.raise || hasMoved }),
    "loading the source's snapshot again",
  );
}

function openMembers({ members }: Roster): Roster['members'] {
  return members.filter(({ report }) => report?.disk.holds !== 'member' || !report.disk.quarantined);
}

/** Ends a second import that has replaced nothing. All members open at once, as at a cut-over. */
export function reopen(state: Import, result: 'failed' | 'cancelled', cause: string): Verdict {
  const message = `the source is not followed again: ${cause}`;
  return act(keep(state, { phase: 'opening', givenUp: { result, message } }), message);
}

export function formerSourceConcerns({ record }: Observation): string[] {
  const former = record?.formerSource;
  if (!former?.write || activeImportIn(record)) return [];
  return [
    `the import's source, ${former.legacy.urls.join(',')}, has changed since the cut-over, and this cluster lacks that: ${former.write}. ` +
      'Move its clients here and run `etcd-manager-ctl import forget`, ' +
      `or take its data with \`import start --from ${former.legacy.urls.join(',')} --replace\``,
  ];
}

export function formerSourceNotices(cluster: Observation): string[] {
  const former = cluster.record?.formerSource;
  const problem =
    former && !former.write && sightingsOf(cluster, former).find((each) => each.problem)?.problem;
  return problem ? [`a write to the import's source would go unseen: ${problem}`] : [];
}

export function proposeForget({ record }: Observation): Proposal {
  const former = record?.formerSource;
  if (activeImportIn(record))
    throw new ManagerError('conflict', 'an import is under way', {
      hint: 'wait for it, or run `etcd-manager-ctl import abort`',
    });
  if (!former) return { summary: "no import's source is being watched", steps: [], warnings: [] };
  return {
    summary: `stop watching ${former.legacy.urls.join(',')}`,
    steps: ["keep this cluster's data as it is"],
    warnings: [
      former.write
        ? `this cluster will never get what was written there after the cut-over: ${former.write}`
        : 'a later write to it is not noticed',
    ],
    action: forget(former),
  };
}
