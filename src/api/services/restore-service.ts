import type { Archive } from '../../archive/archive.js';
import { describeBackup, isGood, isGoodUpload, newestBackup } from '../../archive/catalog.js';
import { wantsSignatures } from '../../archive/encryption/trust.js';
import type { Decide } from '../../cluster/planner.js';
import { lineageOf } from '../../cluster/lineage.js';
import { operationsAfter } from '../../cluster/next-record.js';
import { describePlan, planOfNamed, reachOf, resolveMoment } from '../../journal/resolve.js';
import { authOfMember } from '../../snapshot/read-auth.js';
import { restoreProblem } from '../../snapshot/stage.js';
import { authNotes, authStateSchema, type AuthState } from '../../cluster/auth-state.js';
import type { MomentPlan } from '../../cluster/moment-plan.js';
import { namedMoment, parseTime, type Moment } from '../../cluster/moment.js';
import { restoreIn, tokenOfSetAside } from '../../cluster/operations/restore/state.js';
import {
  proposeLoss,
  proposeRecover,
  proposeRestore,
  type StoredSource,
} from '../../cluster/operations/restore/request.js';
import type { Proposal } from '../../cluster/verdict.js';
import {
  RestoreServiceService as RESTORE,
  type CloneSource,
  type RestoreRequest,
} from '../../generated/etcdmanager/v1/restore.js';
import { invalid, ManagerError, refused } from '../../runtime/errors.js';
import { parseJson } from '../../runtime/json.js';
import type { RequestRouter } from '../request-router.js';

const IN_AN_OUTAGE = { withoutLeader: true };

export function serveRestoreService(router: RequestRouter): void {
  const { archive: store, clock } = router.context;
  router.servePlan(
    RESTORE.restore,
    (request) => prepareRestore(store, request, clock.wallMs(), localAuth(router)),
    IN_AN_OUTAGE,
  );
  router.servePlan(
    RESTORE.recover,
    async ({ lost, from }) => {
      // This only words the plan. The operation itself looks again.
      const { record } = router.daemon().node.member;
      const stored = record && (await reachOf(store, lineageOf(record)));
      return (cluster) => proposeRecover(cluster, { lost, from: from || undefined, stored });
    },
    IN_AN_OUTAGE,
  );
  router.servePlan(
    RESTORE.declareLost,
    ({ names }) =>
      (cluster) =>
        proposeLoss(cluster, names),
    { ...IN_AN_OUTAGE, whileHeld: (request) => router.daemon().mixed.giveUp(request) },
  );
}

/** What this host's volume shows of etcd's auth: in the member's data, or in the data that is set aside as `token`. */
type LocalAuth = (token?: string) => Promise<AuthState | undefined>;

function localAuth(router: RequestRouter): LocalAuth {
  const read: LocalAuth = async (token) => {
    const { etcd, volume } = router.daemon();
    if (token === undefined) return etcd.auth();
    const data = (await volume.trash.list()).find((each) => each.token === token);
    return data && authOfMember(data.directory);
  };
  // This only words the plan, which says so where a state is not known.
  return (token) => read(token).catch(() => undefined);
}

function withNotes(proposal: Proposal, { step, warnings }: ReturnType<typeof authNotes>): Proposal {
  return { ...proposal, steps: [...proposal.steps, step], warnings: [...warnings, ...proposal.warnings] };
}

async function prepareRestore(
  store: Archive,
  request: RestoreRequest,
  nowMs: number,
  authOf: LocalAuth,
): Promise<Decide> {
  const { name, lost } = request;
  const moment = request.clone ? undefined : momentOf(request, nowMs);
  const setAside = tokenOfSetAside(name);
  if (setAside !== undefined) {
    const notes = authNotes(name, await authOf(setAside), await authOf());
    return (cluster) => withNotes(proposeRestore(cluster, { source: { setAside }, lost }), notes);
  }
  const source = request.clone
    ? await clonedSource(store, request, request.clone)
    : await storedSource(store, moment ? await resolveMoment(store, moment) : name);
  const notes = authNotes(
    request.clone ? 'the copy' : `backup ${source.plan.base}`,
    source.auth,
    await authOf(),
  );
  return (cluster) => {
    const isLatest = moment?.kind === 'latest';
    const proposal = withNotes(proposeRestore(cluster, { source: { ...source, isLatest }, lost }), notes);
    const operation = restoreIn(operationsAfter(undefined, proposal.action ?? {}));
    const problem = operation && restoreProblem(source.etcdVersion, operation.etcdVersion);
    if (problem) throw refused(problem, 'choose an older backup, or change the spec first');
    return proposal;
  };
}

function momentOf({ name, toRevision, toTime }: RestoreRequest, nowMs: number): Moment | undefined {
  if ([name, toRevision, toTime].filter(Boolean).length !== 1)
    throw invalid('give exactly one of a name, a revision and a time');
  if (toRevision) return { kind: 'revision', revision: toRevision };
  if (toTime) return { kind: 'time', timeMs: parseTime(toTime, { nowMs, offsetMinutesAt: () => 0 }) };
  return namedMoment(name);
}

type Source = StoredSource & { etcdVersion: string; auth: AuthState | undefined };

/** The plan reads the same before the copy is uploaded and after, so its fingerprint holds. */
async function clonedSource(
  store: Archive,
  { name, dryRun }: RestoreRequest,
  clone: CloneSource,
): Promise<Source> {
  if (clone.encrypted && !wantsSignatures(store)) {
    throw refused(
      `${clone.store} is encrypted, and this cluster would store the copy unencrypted`,
      'give its daemons a --backup-key first; `etcd-manager-ctl backup keygen` makes one',
    );
  }
  const unsent = {
    plan: { base: '', fallbacks: [], revision: 0n, timeMs: 0, exact: false, notes: [] },
    etcdVersion: clone.etcdVersion,
    auth: clone.auth ? parseJson(authStateSchema, clone.auth, "the clone's auth") : undefined,
  };
  const source = dryRun && !name ? unsent : await storedSource(store, name);
  const label = `a clone of ${clone.store}: ${clone.description}`;
  return { ...source, plan: { ...source.plan, notes: clone.warnings }, label, isClone: true };
}

async function storedSource(store: Archive, wanted: MomentPlan | string): Promise<Source> {
  const backup = await describeBackup(store, typeof wanted === 'string' ? wanted : wanted.base);
  const { name, sidecar, spec, etcdVersion, drill } = backup;
  if (!isGood(backup)) {
    const good = await newestBackup(store);
    const message =
      drill?.passed === false
        ? `this backup has been found damaged: ${drill.error}`
        : `backup ${name} is damaged: its data is missing or cut short`;
    throw new ManagerError('damaged', message, {
      hint: `no member was stopped. ${good ? `The newest good backup is ${good.name}` : 'The store holds no good backup'}`,
    });
  }
  const plan = typeof wanted === 'string' ? planOfNamed(store, backup) : wanted;
  const label = describePlan(plan, backup);
  return { plan, label, spec, etcdVersion, auth: sidecar?.auth, isUpload: isGoodUpload(backup) };
}
