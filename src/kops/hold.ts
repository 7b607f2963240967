import { listOf } from '../cluster/phrases.js';
import type { Objection } from './store-guard.js';

export interface HoldFacts {
  leader: string;
  /** Known to run kOps' daemon. */
  go: string[];
  /** Not heard from since this volume was taken over. */
  unseen: string[];
  answering: string[];
  queuedBackups: string[];
  objection: Objection | undefined;
}

/** Why nothing is changed while Go daemons are, or may be, present, and what the operator can do. */
export function explainHold(facts: HoldFacts): Objection {
  const { leader, go, unseen, answering, queuedBackups, objection } = facts;
  const causes = [
    ...(go.length > 0 ? [`${listOf(go)} still ${go.length === 1 ? 'runs' : 'run'} kOps' etcd-manager`] : []),
    ...(unseen.length > 0 ? [`${listOf(unseen)} may still run kOps' etcd-manager`] : []),
  ];
  const held = `${causes.join(', and ')}, so restores, upgrades, resizes and repairs are held`;
  const silent = [...go, ...unseen].filter((name) => !answering.includes(name));
  const advice = [
    `replace the daemon on ${listOf([...go, ...unseen])} with this one, one host at a time`,
    ...silent.map(
      (name) =>
        `${name} does not answer; if it is gone for good, run \`etcd-manager-ctl member lost ${name}\``,
    ),
  ];
  if (objection) {
    return {
      reason: `${objection.reason}, so no Go daemon is allowed to lead; ${held}`,
      advice: [...objection.advice, ...advice],
    };
  }
  const queued = queuedBackups.map(
    (backup) => `the queued restore of ${backup} runs only if a Go daemon takes the lead and reads it`,
  );
  const exception = go.includes(leader)
    ? `, except those that ${leader} makes by kOps' rules while it leads`
    : '';
  return { reason: held + exception, advice: [...advice, ...queued] };
}
