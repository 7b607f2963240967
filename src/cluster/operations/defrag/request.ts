import prettyBytes from 'pretty-bytes';
import type { Observation } from '../../observation.js';
import { listOf } from '../../phrases.js';
import { keep } from '../actions.js';
import type { OperationKind } from '../kind.js';
import { requireReady, refusal } from '../refusals.js';
import { inTurnOrder, outageOf } from '../turn.js';
import { etcdLeaderOf, type Cluster, type Roster, type RosterMember } from '../../roster.js';
import type { Proposal } from '../../verdict.js';
import { recoverSpace } from './alarm.js';
import { defragRoundSchema, roundIn, type DefragRound } from './state.js';
import { defragment, endRound, newRound, turnOf } from './steps.js';
import { usageOf, wasteOf } from '../../space.js';

export const DEFRAG: OperationKind<DefragRound, { compact: boolean }> = {
  kind: 'defrag',
  schema: defragRoundSchema,
  scope: 'upkeep',
  excludes: ['cluster'],
  propose: proposeDefrag,
  maintenance: [defragment, recoverSpace],
  progress: ({ cause, backup }) => ({
    phase: cause === 'operator' && !backup ? 'backing-up' : 'defragmenting',
    description: cause === 'alarm' ? 'freeing space to clear the NOSPACE alarm' : 'defragmenting the members',
    cancellable: cause !== 'alarm',
  }),
  cancel: cancelDefrag,
};

export function proposeDefrag(observation: Observation, { compact }: { compact: boolean }): Proposal {
  const { cluster, roster } = requireReady(observation);
  if (roundIn(cluster.record))
    throw refusal(
      'the members are being defragmented already',
      '`etcd-manager-ctl status --watch` follows it',
    );
  const compactTo = compact ? roster.witness.probe.status?.revision : undefined;
  const round = newRound(cluster, roster.voters, { cause: 'operator', compactTo });
  const first = turnOf(cluster, roster, round, roster.voters);
  const outage = outageOf(roster);
  return {
    summary: `${compact ? 'compact and ' : ''}defragment ${listOf(roster.voters)}`,
    steps: [
      'take a backup',
      ...(compact ? [`drop the history before revision ${compactTo}`] : []),
      ...inTurnOrder(roster, roster.voters).flatMap((member) => stepsFor(roster, member, compact)),
    ],
    warnings: [
      ...(first.kind === 'wait' ? [`it has to wait: ${first.reason}`] : []),
      ...(outage ? [`a member answers nothing during its turn; ${outage}`] : []),
      ...(compact ? ['clients that watch or read from an earlier revision must start over'] : []),
    ],
    action: keep(round),
    operationId: round.id,
  };
}

function stepsFor(roster: Roster, { id, name, report }: RosterMember, compact: boolean): string[] {
  // What compacting frees is not known beforehand.
  const usage = compact ? undefined : usageOf(report);
  const sizes = usage ? `: ${prettyBytes(wasteOf(usage))} of ${prettyBytes(usage.sizeBytes)} is unused` : '';
  const leads = etcdLeaderOf(roster)?.id === id && roster.voters.length > 1;
  return [...(leads ? [`move etcd's leadership away from ${name}`] : []), `defragment ${name}${sizes}`];
}

function cancelDefrag(cluster: Cluster, round: DefragRound): Proposal {
  if (round.cause === 'alarm')
    throw refusal('etcd refuses writes until space has been freed', '`etcd-manager-ctl pause` holds it');
  const message = 'the defragmentation was cancelled';
  return {
    summary: 'cancel the defragmentation',
    steps: ['let the current member finish, and defragment no other'],
    warnings: [],
    action: endRound(cluster, round, { result: 'cancelled', message }),
    operationId: round.id,
  };
}
