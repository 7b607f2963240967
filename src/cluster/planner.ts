import { ManagerError, type ErrorCode } from '../runtime/errors.js';
import { noteBackupKey } from './backup-keys.js';
import { doMaintenance, explainMaintenance } from './maintenance.js';
import { watchFormerSource } from './operations/import/former-source.js';
import { admitClients } from './operations/import/rules.js';
import type { Observation } from './observation.js';
import { stepsAt } from './operations/table.js';
import {
  awaitOtherHosts,
  awaitOwnHosts,
  knowsAnyHost,
  requireAbandonedStore,
  requireNoOtherHosts,
} from './ownership.js';
import { deleteSpentCommands, runQueuedRestore } from './operations/restore/queued.js';
import { forgetLoss } from './operations/restore/rules.js';
import { awaitUpdates, refuseNewerRecord } from './releases.js';
import { clusterOf, type Cluster, type Roster } from './roster.js';
import { adoptCluster } from './repair/adoption.js';
import { awaitExpected, beginFormation, respectEarlierCluster } from './operations/form/steps.js';
import { awaitOutside, respectUnfinishedRestore, resumeAfterHandover } from './repair/handover.js';
import { beginJoin } from './operations/join/steps.js';
import { clearCorruptAlarm } from './repair/healing.js';
import { explainLostQuorum, explainMissingVoter } from './repair/outage.js';
import {
  awaitStore,
  beginNewHistory,
  claimTerm,
  honourPause,
  keepMarker,
  noteAddresses,
  noteSpec,
  rewriteRecord,
} from './repair/record.js';
import {
  alignSeats,
  followMovedMember,
  releaseRemovedMember,
  removeDeadVoter,
  removeStrayMember,
} from './repair/members.js';
import { restartStaleMember } from './repair/settings.js';
import { explainShortage } from './repair/spares.js';
import { refuseForeignRecord, refuseLaterEpoch } from './store-dispute.js';
import { compareHashes, compareSuspects } from './operations/compare/steps.js';
import { act, pass, type Proposal, type Verdict } from './verdict.js';

type Rule<Seen extends unknown[]> = (...seen: Seen) => Verdict;

const STORE_RULES: Rule<[Observation]>[] = [awaitOutside, awaitStore, refuseNewerRecord];

const DISPUTE_RULES: Rule<[Observation]>[] = [refuseForeignRecord, refuseLaterEpoch];

const RULES_WITHOUT_RECORD: Rule<[Observation]>[] = [
  awaitExpected,
  adoptCluster,
  awaitOtherHosts,
  runQueuedRestore,
  respectEarlierCluster,
  beginFormation,
];

/** Hosts that only the store links to the record write nothing unasked. */
const RULES_FOR_STRANGERS: Rule<[Cluster]>[] = [awaitOtherHosts, runQueuedRestore, explainLostQuorum];

const RULES_WITH_RECORD: Rule<[Cluster]>[] = [
  awaitOwnHosts,
  rewriteRecord,
  resumeAfterHandover,
  claimTerm,
  keepMarker,
  noteAddresses,
  noteBackupKey,
  stepsAt('first'),
  adoptCluster,
  beginNewHistory,
  noteSpec,
  forgetLoss,
  runQueuedRestore,
  stepsAt('despitePause'),
  watchFormerSource,
  honourPause,
  // An exclusive operation passes only where there is no quorum, so that nothing is planned beside it.
  stepsAt('beforeRepair'),
  restartStaleMember,
  explainLostQuorum,
];

const LAST_RULES: Rule<[Cluster, Roster]>[] = [
  explainMissingVoter,
  explainShortage,
  explainMaintenance,
  deleteSpentCommands,
];

/** These run only with a quorum and no exclusive operation. Those that merely explain come last, so as to block nothing. */
const RULES_WITH_QUORUM: Rule<[Cluster, Roster]>[] = [
  followMovedMember,
  removeStrayMember,
  removeDeadVoter,
  clearCorruptAlarm,
  alignSeats,
  releaseRemovedMember,
  beginJoin,
  stepsAt('afterRepair'),
  respectUnfinishedRestore,
  admitClients,
  compareSuspects,
  doMaintenance,
  compareUnseen,
  ...LAST_RULES,
];

/** The one place where anything is decided: the first rule that has something to say, says it. */
export function plan(observation: Observation): Verdict {
  const verdict = decide(observation);
  const held = verdict.kind === 'act' ? awaitUpdates(observation, verdict.action) : pass;
  return held.kind === 'pass' ? verdict : held;
}

function decide(observation: Observation): Verdict {
  const blocked = first([...STORE_RULES, ...DISPUTE_RULES], observation);
  if (blocked.kind !== 'pass') return blocked;
  if (!observation.record) return first(RULES_WITHOUT_RECORD, observation);
  const cluster = clusterOf(observation, observation.record);
  if (!knowsAnyHost(cluster, cluster.record)) return first(RULES_FOR_STRANGERS, cluster);
  const verdict = first(RULES_WITH_RECORD, cluster);
  if (verdict.kind !== 'pass' || !cluster.roster) return verdict;
  return first(RULES_WITH_QUORUM, cluster, cluster.roster);
}

/** An operator's request, as it reaches the daemon that weighs it. */
export interface Asking {
  dryRun: boolean;
  /** When it arrived, by this daemon's clock. */
  askedMs: number;
  /** The name in the caller's certificate. */
  by?: string | undefined;
}

/** What a request would do to the cluster as it has just been seen. */
export type Decide = (cluster: Observation) => Proposal;

/** Turns a request into a proposal, which has no action if it is only a dry run. */
export function weigh(observation: Observation, request: Decide, { dryRun, askedMs, by }: Asking): Proposal {
  const refuse = (verdict: Verdict, code: ErrorCode): void => {
    if (verdict.kind === 'wait') throw new ManagerError(code, verdict.reason, { hint: verdict.advice[0] });
  };
  const dispute = first(DISPUTE_RULES, observation);
  const isReadable = observation.store.record.is !== 'unknown';
  if (isReadable && dispute.kind === 'pass') requireNoOtherHosts(observation, askedMs);
  refuse(awaitExpected(observation), 'unavailable');
  const proposal = request(observation);
  const { action } = proposal;
  if (proposal.overwritesStore) requireAbandonedStore(observation, askedMs);
  else if (action) refuse(dispute, 'refused');
  if (action) refuse(awaitUpdates(observation, action), 'refused');
  if (dryRun || !action) return { ...proposal, action: undefined, operationId: undefined };
  refuse(first(STORE_RULES, observation), 'unavailable');
  return { ...proposal, action: { ...action, by } };
}

function first<Seen extends unknown[]>(rules: Rule<Seen>[], ...seen: Seen): Verdict {
  for (const rule of rules) {
    const verdict = rule(...seen);
    if (verdict.kind !== 'pass') return verdict;
  }
  return pass;
}

/** A routine comparison must not hide what the leader waits for. */
function compareUnseen(cluster: Cluster, roster: Roster): Verdict {
  const verdict = compareHashes(cluster, roster);
  if (verdict.kind !== 'act' || !verdict.action.quiet) return verdict;
  return act({ ...verdict.action, behind: first(LAST_RULES, cluster, roster) }, verdict.reason);
}
