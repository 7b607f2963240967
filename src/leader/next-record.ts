import { reportsOf, type Observation } from '../cluster/observation.js';
import { RECORD_FORMAT, withEntry, type ClusterRecord, type RecordContent } from '../cluster/record.js';
import { maxRevision } from '../cluster/revision.js';
import type { Action } from '../cluster/verdict.js';

/** The version that announces an action. Without a record so far, the action holds a whole one. */
export function nextRecord(
  cluster: Observation,
  action: Action,
  stamp: { leader: string; term: number; nonce: string; reason: string },
): ClusterRecord {
  const { leader, term, nonce, reason } = stamp;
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
    highestRevision: maxRevision(content.highestRevision, ...revisions),
    history: action.quiet ? history : withEntry(history, { atMs: cluster.nowMs, leader, text: reason }),
  };
}
