import { yes } from '../../../src/cluster/known.js';
import type { Order } from '../../../src/cluster/order.js';
import { plan } from '../../../src/cluster/planner.js';
import { minorOf } from '../../../src/cluster/spec.js';
import { act, type Action, type Proposal } from '../../../src/cluster/verdict.js';
import { kindOf, NOW_MS, withJob, type Story } from '../story.js';

const BACKUPS = {
  updatedMs: NOW_MS,
  sinceMs: NOW_MS,
  intervalMs: 900_000,
  drillIntervalMs: 0,
  failures: 0,
  pruneErrors: [],
  pruneErrorCount: 0,
};

const nameOf = (id: bigint) => `etcd-${String.fromCharCode(96 + Number(id))}`;
const reports = (story: Story) => story.daemons.flatMap(({ report }) => report ?? []);

/** Every running member gives this as the cluster's minor version. */
export function clusterAt(story: Story, minor: number, storage?: number, downgrading = false): Story {
  const versions = { cluster: `3.${minor}.0`, storage: storage && `3.${storage}.0`, downgrading };
  return story.with((next) => {
    for (const { probe } of reports(next)) if (probe.status) probe.versions = versions;
  });
}

/** Gives etcd-a the backup duty, and the cluster the version of its members. */
export function ready(story: Story): Story {
  const withDuty = story.where('etcd-a', ({ host }) => (host.backups = BACKUPS));
  return clusterAt(withDuty, minorOf(story.version));
}

function withoutDowngrade(story: Story): Story {
  return story.with((next) => {
    for (const { probe } of reports(next)) if (probe.versions) probe.versions.downgrading = false;
  });
}

function obey(story: Story, to: string, order: Order): Story {
  switch (kindOf(order)) {
    case 'check-binary':
    case 'ready-data':
    case 'back-up':
      return withJob(story, to, { id: order.id, result: { name: 'backup-1', revision: '5000' } });
    case 'restart':
      return story
        .member(to)
        .runs(to, order.etcdVersion ?? story.version)
        .where(to, (report) => {
          const before = reports(story).find(({ name }) => name === to);
          const versions = reports(story).find(({ probe }) => probe.versions)?.probe.versions;
          Object.assign(report, {
            host: before.host,
            jobs: before.jobs,
            probe: { ...report.probe, versions },
          });
        });
    case 'move-leader':
      return story.with((next) => (next.etcdLeader = nameOf(order.to)));
    case 'downgrade':
      if (order.to) return clusterAt(story, minorOf(order.to), undefined, true);
      return withoutDowngrade(story);
    case 'end-downgrade':
      return withoutDowngrade(withJob(story, to, { id: order.id }));
    case 'remove-member':
      return story.unlisted(nameOf(order.id));
    case 'leave':
      return story.spare(to);
    case 'add-member':
      return withoutDowngrade(story).added(new URL(order.peerUrls[0]).hostname);
    case 'enter':
      return story.member(to, { learner: true });
    case 'promote-member':
      return story.member(nameOf(order.id));
    default:
      throw new Error(`the story cannot carry out ${order.kind}`);
  }
}

function perform(story: Story, action: Action): Story {
  let next = story.after(act(action, '')).with((each) => (each.freshToken += '+'));
  for (const effect of action.store ?? [])
    if (effect.kind === 'write-spec') next = next.stored({ spec: yes(effect.spec) });
  return (action.orders ?? []).reduce((each, { to, order }) => obey(each, to, order), next);
}

export function accept(story: Story, { action }: Proposal): Story {
  return perform(story, action);
}

/**
 * Carries out the planner's steps, each with success, until it has none or has taken one that matches `until`.
 * The cluster version rises only once the planner waits for it.
 */
export function play(start: Story, until?: RegExp): { story: Story; steps: string[] } {
  const steps: string[] = [];
  let story = start;
  for (let count = 0; count < 100; count += 1) {
    const verdict = plan(story);
    const rise = verdict.kind === 'wait' && /raise its cluster version to 3\.(\d)/.exec(verdict.reason);
    if (rise) story = clusterAt(story, Number(rise[1]));
    else if (verdict.kind === 'act') story = perform(story, verdict.action);
    else return { story, steps };
    if (verdict.kind === 'wait' || !verdict.action.quiet) steps.push(verdict.reason);
    if (until?.test(verdict.reason)) return { story, steps };
  }
  throw new Error(`the planner does not come to rest:\n${steps.slice(-10).join('\n')}`);
}
