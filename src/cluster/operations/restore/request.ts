import { ManagerError, refused } from '../../../runtime/errors.js';
import { awaitMirror } from '../../mirror-rules.js';
import type { MomentPlan } from '../../moment-plan.js';
import { reportsOf, type Observation } from '../../observation.js';
import { STILL_WATCHING } from '../../ownership.js';
import { countOf, listOf, namesOf, timeOf } from '../../phrases.js';
import { maxRevision } from '../../revision.js';
import { rosterOf } from '../../roster.js';
import type { ClusterSpec } from '../../spec.js';
import type { Proposal } from '../../verdict.js';
import { beginRestore, checkLost, type Beginning, type Wish } from './beginning.js';
import { awaitCommands } from './command-ids.js';
import { giveUp } from './ending.js';
import { destroyAdvice, faultOf, holdersOf } from './old-voters.js';
import { describeRestore, isCommitted, restoreIn, setAsideName, type RestoreOperation } from './state.js';
import { proposalOf } from './proposal.js';
import { chooseMembers, copiesOf, isSalvageable, votersWithoutLog } from './source.js';

/** A backup or a moment, as the store described it. */
export interface StoredSource {
  plan: MomentPlan;
  label: string;
  /** What the backup's own cluster asked for. */
  spec?: ClusterSpec | undefined;
  /** It is `latest`, which moves on while the cluster is written to. */
  isLatest?: boolean | undefined;
  /** Its time is that of its upload, and says nothing of its data's age. */
  isUpload?: boolean | undefined;
  /** It is another cluster's data. */
  isClone?: boolean | undefined;
}

export interface RestoreRequest {
  source: StoredSource | { setAside: string };
  lost: string[];
}

export function proposeRestore(cluster: Observation, { source, lost }: RestoreRequest): Proposal {
  const unread = awaitMirror(cluster);
  if (unread.kind === 'wait')
    throw new ManagerError('unavailable', unread.reason, { hint: unread.advice[0], cause: STILL_WATCHING });
  requireCommands(cluster);
  const wish: Pick<Wish, 'source' | 'label' | 'fallbackSpec'> =
    'plan' in source
      ? { source: { kind: 'stored', plan: source.plan }, label: source.label, fallbackSpec: source.spec }
      : { source: { kind: 'set-aside', token: source.setAside }, label: setAsideName(source.setAside) };
  const begun = beginRestore(cluster, { purpose: 'restore', lost, ...wish });
  const { operation } = begun;
  if (!('plan' in source) && copiesOf(cluster, operation).length === 0) {
    throw new ManagerError('not-found', `no daemon that answers has ${operation.label}`, {
      hint: '`etcd-manager-ctl backup list` shows the data that is set aside',
    });
  }
  if ('plan' in source && source.isClone) return proposeClone(cluster, begun, source.plan);
  const warnings =
    'plan' in source
      ? [...lossOf(cluster, operation, source), ...source.plan.notes]
      : lossOf(cluster, operation);
  const proposal = proposalOf(cluster, begun, `restore ${operation.label}`, {
    first: 'fetch the data and check it',
    warnings: [
      ...warnings,
      'what Kubernetes made outside etcd since then, such as load balancers and disks, stays as it is',
    ],
  });
  if (!('plan' in source) || !source.isLatest || !source.plan.lineage) return proposal;
  const members = namesOf(chooseMembers(cluster, operation, begun.spec.memberCount));
  const subject = [source.plan.lineage, operation.etcdVersion, members, begun.lost];
  return { ...proposal, subject, reaches: source.plan.revision };
}

function proposeClone(cluster: Observation, begun: Beginning, { notes }: MomentPlan): Proposal {
  const { label, oldToken } = begun.operation;
  const hasData = holdersOf(cluster, oldToken).length > 0;
  return proposalOf(cluster, begun, `restore ${label}`, {
    first: "copy the data into this cluster's store and check it; the other store is only read",
    warnings: [
      "controllers that run on the clone will act on the same cloud resources as the original's, such as load balancers, disks and DNS records, with the same Secrets. Cut them off from the cloud before you start them",
      ...(hasData ? [`all of this cluster's data is replaced; it is kept as ${setAsideName(oldToken)}`] : []),
      ...notes,
    ],
  });
}

/** A restore that is queued and unseen would run after this one, and undo it. */
function requireCommands(cluster: Observation): void {
  const unlisted = awaitCommands(cluster);
  if (unlisted.kind === 'wait')
    throw new ManagerError('unavailable', unlisted.reason, {
      hint: 'check the store and its credentials, and run the command again',
    });
}

/** A member that was replaced set its data aside under the same name, perhaps long before the rest. */
function describeCopies(cluster: Observation, token: string): string {
  const copies = reportsOf(cluster).flatMap(({ name, host }) => {
    const copy = host.setAside?.find((each) => each.token === token);
    return copy ? [{ name, atMs: copy.atMs }] : [];
  });
  const lastMs = Math.max(0, ...copies.map(({ atMs }) => atMs));
  return `the data on ${listOf(copies)} was last written at ${timeOf(lastMs)}`;
}

function lossOf(
  cluster: Observation,
  { oldToken, source }: RestoreOperation,
  stored?: StoredSource,
): string[] {
  const holders = holdersOf(cluster, oldToken);
  const kept = holders.length > 0 ? `; the present data is kept as ${setAsideName(oldToken)}` : '';
  if (!stored) {
    const age = source.kind === 'set-aside' ? `${describeCopies(cluster, source.token)}, and ` : '';
    return [`${age}every write since then is lost${kept}`];
  }
  const { plan, isUpload } = stored;
  if (isUpload) {
    return [
      `every write that this snapshot lacks is lost: it ends at revision ${plan.revision}, and was taken at an unknown time before its upload${kept}`,
    ];
  }
  const newest = maxRevision(...holders.map(({ probe }) => probe.status?.revision ?? 0n));
  const isComparable = plan.lineage?.token === oldToken && newest >= plan.revision;
  const count = isComparable ? ` (${countOf(newest - plan.revision, 'revision')} so far)` : '';
  return [`every write after ${timeOf(plan.timeMs)} is lost${count}${kept}`];
}

export interface StoredReach {
  /** The newest moment that a backup and the journal can restore. */
  plan: MomentPlan | undefined;
  /** What the store has, or may have, beyond that, and cannot give. */
  problems: string[];
}

export interface RecoverRequest {
  lost: string[];
  from?: string | undefined;
  /** How far the store reaches in the cluster's present epoch. */
  stored?: StoredReach | undefined;
}

export function proposeRecover(cluster: Observation, { lost, from, stored }: RecoverRequest): Proposal {
  requireCommands(cluster);
  const label = from ? 'the data of the chosen survivor' : 'the data of the freshest survivor';
  const withoutLog = votersWithoutLog(cluster);
  const salvageable = reportsOf(cluster).filter((report) => isSalvageable(cluster, report));
  const byDatabase = namesOf([...salvageable, ...withoutLog]);
  const source = { kind: 'members', from, ...(byDatabase.length > 0 && { byDatabase }) } as const;
  const begun = beginRestore(cluster, { purpose: 'recover', source, label, lost });
  const { oldToken } = begun.operation;
  if (rosterOf(cluster, oldToken)) {
    throw refused(
      'the cluster has a quorum, so there is nothing to recover',
      '`etcd-manager-ctl status` says what it waits for; `restore` goes back to a backup',
    );
  }
  const faults = holdersOf(cluster, oldToken).flatMap((holder) => {
    const fault = faultOf(cluster, holder);
    return fault && !byDatabase.includes(holder.name) ? { name: holder.name, fault } : [];
  });
  const holders = [...holdersOf(cluster, oldToken), ...withoutLog].filter(
    ({ name }) => name === from || !namesOf(faults).includes(name),
  );
  if (holders.length === 0 && faults[0] && from === undefined) {
    const wrong = faults.map(({ name, fault }) => `${name}: ${fault}`).join('; ');
    throw refused(
      `no member that answers has sound data; ${wrong}`,
      `run \`etcd-manager-ctl restore latest\`, or take that data all the same with --from ${faults[0].name}`,
    );
  }
  if (!holders.some(({ name }) => (from ?? name) === name)) {
    throw refused(
      from ? `${from} does not answer with the cluster's data` : 'no member that answers has data',
      holders.length > 0 ? `the survivors are ${listOf(holders)}` : 'run `etcd-manager-ctl restore latest`',
    );
  }
  const latest = stored?.plan;
  const isAhead =
    latest?.lineage?.token === oldToken &&
    holders.every(({ probe }) => !probe.status || probe.status.revision < latest.revision);
  return proposalOf(
    cluster,
    begun,
    `recover the cluster from ${from ?? (holders.length === 1 ? listOf(holders) : `the freshest of ${listOf(holders)}`)}`,
    {
      first: `stop etcd on ${listOf(holders)}, and make a snapshot of all that ${from ?? 'the freshest'} has in its log`,
      warnings: [
        'a write that only the missing members had is lost, unless the journal has it',
        ...byDatabase.map(
          (name) =>
            `the log of ${name} is ${namesOf(withoutLog).includes(name) ? 'gone' : 'damaged'}, so only its database counts; that may lack its last writes, unless the journal has them`,
        ),
        ...faults.map(
          ({ name, fault }) =>
            `${name} is ${name === from ? 'taken, although' : 'passed over, since'} ${fault}`,
        ),
        ...(stored?.problems ?? []),
        ...(isAhead
          ? [
              `the store reaches revision ${latest.revision} (${timeOf(latest.timeMs)}), and is used wherever it is ahead of the survivor`,
            ]
          : []),
      ],
    },
  );
}

export function proposeCancelRestore(cluster: Observation, operation: RestoreOperation): Proposal {
  const description = describeRestore(operation);
  if (isCommitted(operation)) {
    throw refused(
      `${description} has passed its point of no return`,
      `let it finish; \`etcd-manager-ctl restore ${setAsideName(operation.oldToken)}\` then undoes it`,
    );
  }
  return {
    summary: `cancel ${description}`,

    steps: [
      'discard what was staged',
      ...(operation.sealed ? ['start the members again on their own data'] : []),
    ],
    warnings: [],
    action: giveUp(cluster, operation, { result: 'cancelled', message: `${description} was cancelled` }),
    operationId: operation.id,
  };
}

export function proposeLoss(cluster: Observation, names: string[]): Proposal {
  const { record } = cluster;
  if (!record) {
    throw refused(
      'the cluster has no record to note this in',
      `give --lost ${names.join(',')} to restore or recover`,
    );
  }
  const old = restoreIn(record)?.oldVoters ?? [];
  checkLost(cluster, names, [...record.voters, ...old]);
  return {
    summary: `declare ${listOf(names)} gone for good`,
    steps: [`let a restore or recover go on without ${listOf(names)}`],
    warnings: destroyAdvice(names),
    action: { record: { lost: [...new Set([...(record.lost ?? []), ...names])] } },
  };
}
