import { listOf, namesOf } from '../../phrases.js';
import { isMajority } from '../../quorum.js';
import { rosterOf, type Cluster } from '../../roster.js';
import { act, pass, type Verdict } from '../../verdict.js';
import type { OperationKind } from '../kind.js';
import { giveUp } from './ending.js';
import { showsLife, survivorsOf } from './old-voters.js';
import { open, retire } from './opening.js';
import { proposeCancelRestore, proposeRestore, type RestoreRequest } from './request.js';
import { describeRestore, isCommitted, restoreSchema, type RestoreOperation } from './state.js';
import { gather, prepare, readLogs } from './source.js';
import { stage } from './staging.js';

export const RESTORE: OperationKind<RestoreOperation, RestoreRequest> = {
  kind: 'restore',
  schema: restoreSchema,
  scope: 'cluster',
  // It excludes nothing: a restore is the way out of whatever else is stuck.
  propose: proposeRestore,
  steps: { first: continueRestore },
  progress: (operation) => ({
    kind: operation.purpose,
    phase: operation.phase,
    description: describeRestore(operation),
    cancellable: !isCommitted(operation),
  }),
  cancel: proposeCancelRestore,
  backupsInUse({ source, prepared }) {
    const planned = source.kind === 'stored' ? [source.plan.base, ...source.plan.fallbacks] : [];
    return prepared ? [...planned, prepared.backup] : planned;
  },
};

/** While a restore runs it has the last word: no other rule is asked. */
function continueRestore(cluster: Cluster, operation: RestoreOperation): Verdict {
  if (operation.purpose === 'recover' && !isCommitted(operation) && hasQuorumReturned(cluster, operation)) {
    const message = 'enough members are back for a quorum, so there is nothing to recover';
    return act(giveUp(cluster, operation, { result: 'cancelled', message }), message);
  }
  switch (operation.phase) {
    case 'gathering':
      return gather(cluster, operation);
    case 'reading':
      return readLogs(cluster, operation);
    case 'preparing':
      return prepare(cluster, operation);
    case 'staging':
      return operation.prepared ? stage(cluster, operation, operation.prepared) : gather(cluster, operation);
    case 'retiring':
      return retire(cluster, operation);
    case 'opening':
      return open(cluster, operation);
  }
}

/** Sealed members cannot show a quorum by serving, so it is enough that the data for one has come back. */
function hasQuorumReturned(cluster: Cluster, operation: RestoreOperation): boolean {
  const survivors = survivorsOf(cluster, operation);
  const voters = namesOf(operation.oldVoters);
  if (isMajority(voters, survivors) && survivors.some((name) => !operation.survivors.includes(name)))
    return true;
  return rosterOf(cluster, operation.oldToken) !== undefined;
}

/** A declaration must not outlive its error: a later restore would not wait for a host that is there. */
export function forgetLoss(cluster: Cluster): Verdict {
  const { lost = [] } = cluster.record;
  const back = lost.filter((name) => showsLife(cluster, name));
  if (back.length === 0) return pass;
  return act(
    { record: { lost: lost.filter((name) => !back.includes(name)) } },
    `${listOf(back)} was declared lost, but answers again`,
  );
}
