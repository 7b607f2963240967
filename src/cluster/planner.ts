import { ManagerError } from '../runtime/errors.js';
import { admitClients, continueImport, explainImport } from './import/rules.js';
import type { Observation } from './observation.js';
import { deleteSpentCommands, runQueuedRestore } from './restore/queued.js';
import { continueRestore, forgetLoss } from './restore/rules.js';
import { doChore, explainChore } from './rolling/chores.js';
import { handleSetback } from './rolling/setback.js';
import { clusterOf, type Cluster, type Roster } from './roster.js';
import { adoptCluster } from './rules/adoption.js';
import { beginFormation, continueFormation, respectEarlierCluster } from './rules/formation.js';
import { awaitOutside, respectUnfinishedRestore, resumeAfterHandover } from './rules/handover.js';
import { beginJoin, continueJoin } from './rules/join.js';
import { explainLostQuorum, explainMissingVoter } from './rules/outage.js';
import {
  awaitStore,
  claimTerm,
  honourPause,
  keepMarker,
  noteSpec,
  refuseForeignRecord,
  rewriteRecord,
} from './rules/record.js';
import {
  alignSeats,
  followMovedMember,
  interruptJoin,
  releaseRemovedMember,
  removeDeadVoter,
  removeStrayMember,
} from './rules/repair.js';
import { explainShortage } from './rules/spares.js';
import { compareHashes, compareSuspects } from './upkeep/divergence.js';
import { act, pass, type Verdict } from './verdict.js';

type Rule<Seen extends unknown[]> = (...seen: Seen) => Verdict;

const STORE_RULES: Rule<[Observation]>[] = [awaitOutside, awaitStore, refuseForeignRecord];

const RULES_WITHOUT_RECORD: Rule<[Observation]>[] = [
  adoptCluster,
  runQueuedRestore,
  respectEarlierCluster,
  beginFormation,
];

const RULES_WITH_RECORD: Rule<[Cluster]>[] = [
  rewriteRecord,
  resumeAfterHandover,
  claimTerm,
  keepMarker,
  continueRestore,
  adoptCluster,
  noteSpec,
  forgetLoss,
  runQueuedRestore,
  continueImport,
  honourPause,
  handleSetback,
  continueOperation,
  explainLostQuorum,
];

const LAST_RULES: Rule<[Cluster, Roster]>[] = [
  explainMissingVoter,
  explainShortage,
  explainChore,
  deleteSpentCommands,
];

/** These run only with a quorum and no operation. Those that merely explain come last, so as to block nothing. */
const RULES_WITH_QUORUM: Rule<[Cluster, Roster]>[] = [
  followMovedMember,
  removeStrayMember,
  removeDeadVoter,
  alignSeats,
  releaseRemovedMember,
  beginJoin,
  explainImport,
  respectUnfinishedRestore,
  admitClients,
  compareSuspects,
  doChore,
  compareUnseen,
  ...LAST_RULES,
];

/** The one place where anything is decided: the first rule that has something to say, says it. */
export function plan(observation: Observation): Verdict {
  const blocked = first(STORE_RULES, observation);
  if (blocked.kind !== 'pass') return blocked;
  if (!observation.record) return first(RULES_WITHOUT_RECORD, observation);
  const cluster = clusterOf(observation, observation.record);
  const verdict = first(RULES_WITH_RECORD, cluster);
  if (verdict.kind !== 'pass' || !cluster.roster) return verdict;
  return first(RULES_WITH_QUORUM, cluster, cluster.roster);
}

/** An operator's request needs the store as much as any other step. */
export function refuseWithoutStore(observation: Observation): void {
  const blocked = first(STORE_RULES, observation);
  if (blocked.kind === 'wait')
    throw new ManagerError('unavailable', blocked.reason, { hint: blocked.advice[0] });
}

function first<Seen extends unknown[]>(rules: Rule<Seen>[], ...seen: Seen): Verdict {
  for (const rule of rules) {
    const verdict = rule(...seen);
    if (verdict.kind !== 'pass') return verdict;
  }
  return pass;
}

function compareUnseen(cluster: Cluster, roster: Roster): Verdict {
  const verdict = compareHashes(cluster, roster);
  if (verdict.kind !== 'act' || !verdict.action.quiet) return verdict;
  return act({ ...verdict.action, behind: first(LAST_RULES, cluster, roster) }, verdict.reason);
}

/** An operation passes only where there is no quorum, so that nothing else is planned beside it. */
function continueOperation(cluster: Cluster): Verdict {
  const { operation } = cluster.record;
  switch (operation?.kind) {
    case undefined:
    case 'restore':
      return pass;
    case 'form':
      return continueFormation(cluster, operation);
    case 'join':
      return first([interruptJoin, continueJoin], cluster, operation);
  }
}
