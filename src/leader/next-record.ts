import { reportsOf, type Observation } from '../cluster/observation.js';
import { byName, namesOf } from '../cluster/phrases.js';
import {
  RECORD_FORMAT,
  withEntry,
  type ClusterRecord,
  type RecordContent,
  type RecordedHost,
} from '../cluster/record.js';
import { maxRevision } from '../cluster/revision.js';
import { rosterOf } from '../cluster/roster.js';
import type { Action } from '../cluster/verdict.js';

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
    format: RECORD_FORMAT,
    serial: (cluster.record?.serial ?? 0) + 1,
    term,
    leader,
    nonce,
    signingKey,
    overtakenBy: undefined,
    hosts: hostsOf(cluster, content),
    etcdClusterId: rosterOf(cluster, content.token)?.witness.probe.status?.clusterId ?? content.etcdClusterId,
    highestRevision: maxRevision(content.highestRevision, ...revisions),
    history: action.quiet ? history : withEntry(history, { atMs: cluster.nowMs, leader, text: reason }),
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
