import { reportsOf, type Observation } from './observation.js';
import { exclusiveIn, type Operation } from './operations/entry.js';
import { byName, namesOf } from './phrases.js';
import {
  AS_READ,
  RECORD_FORMAT,
  withEntry,
  type ClusterRecord,
  type RecordContent,
  type RecordedHost,
} from './record.js';
import { maxRevision } from './revision.js';
import { rosterOf } from './roster.js';
import type { Action } from './verdict.js';

const OUTCOMES_KEPT = 10;

/** The record's operations and outcomes once the action's changes are made. */
export function operationsAfter(
  record: ClusterRecord | undefined,
  { operations: changes = {}, outcome, by }: Action,
): Pick<ClusterRecord, 'operations' | 'outcomes'> {
  const { operations: before = [], outcomes = [] } = record ?? {};
  const kept = Object.values(changes)
    .flatMap((operation) => operation ?? [])
    .map((operation) =>
      by && !before.some(({ id }) => id === operation.id) ? { ...operation, by } : operation,
    );
  const isReplaced = ({ kind, exclusive }: Operation): boolean =>
    kind in changes || Boolean(exclusive && exclusiveIn({ operations: kept }));
  return {
    operations: [...before.filter((operation) => !isReplaced(operation)), ...kept],
    outcomes: outcome
      ? [...outcomes.filter(({ id }) => id !== outcome.id), outcome].slice(-OUTCOMES_KEPT)
      : outcomes,
  };
}

/** The version that announces an action. Without a record so far, the action holds a whole one. */
export function nextRecord(
  cluster: Observation,
  action: Action,
  stamp: { leader: string; term: number; nonce: string; signingKey: string; reason: string },
): ClusterRecord {
  const { leader, term, nonce, signingKey, reason } = stamp;
  const content = { ...cluster.record, ...action.record } as RecordContent;
  const history = cluster.record?.history ?? [];
  const revisions = reportsOf(cluster).map(({ probe }) => probe.status?.revision ?? 0n);
  return {
    ...content,
    ...operationsAfter(cluster.record, action),
    [AS_READ]: undefined,
    format: RECORD_FORMAT,
    writerLevel: cluster.level,
    serial: (cluster.record?.serial ?? 0) + 1,
    term,
    leader,
    nonce,
    signingKey,
    overtakenBy: undefined,
    hosts: hostsOf(cluster, content),
    etcdClusterId: rosterOf(cluster, content.token)?.witness.probe.status?.clusterId ?? content.etcdClusterId,
    highestRevision: maxRevision(content.highestRevision, ...revisions),
    history: action.quiet
      ? history
      : withEntry(history, { atMs: cluster.nowMs, leader, text: reason, by: action.by }),
  };
}

/** A voter that is silent keeps its last address. */
function hostsOf(cluster: Observation, { hosts = [], voters }: RecordContent): RecordedHost[] {
  const answering = reportsOf(cluster).flatMap(({ name, disk, host: { endpoint }, urls }) =>
    disk.holds === 'unknown' ? [] : { name, diskId: disk.diskId, endpoint, clientUrl: urls.client[0] ?? '' },
  );
  const silent = hosts.filter(
    ({ name }) => namesOf(voters).includes(name) && !namesOf(answering).includes(name),
  );
  return [...answering, ...silent].sort(byName);
}
