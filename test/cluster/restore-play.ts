import { yes } from '../../src/cluster/known.js';
import { reportOf } from '../../src/cluster/observation.js';
import type { Order } from '../../src/cluster/order.js';
import { plan } from '../../src/cluster/planner.js';
import { tokenOf, type Job } from '../../src/cluster/report.js';
import {
  isCommitted,
  restoredRevision,
  restoreIn,
  type RestoreOperation,
} from '../../src/cluster/operations/restore/state.js';
import { proposeRecover, proposeRestore } from '../../src/cluster/operations/restore/request.js';
import { act, type Action, type Proposal } from '../../src/cluster/verdict.js';
import { NOW_MS, VERSION, withJob, type Story } from './story.js';

export const BACKUP = 'backup-1';
const MOMENT = { base: BACKUP, fallbacks: [], revision: 1000n, timeMs: NOW_MS, exact: false, notes: [] };

/** How jobs end where they do not simply succeed, by `step host`. */
export type Endings = Record<string, Partial<Job>>;

export const operationOf = ({ operation }: Story) => operation as RestoreOperation;
export const hosts = (letters: string) => [...letters].map((letter) => `etcd-${letter}`);
export const without = (story: Story, letters: string) =>
  hosts(letters).reduce((each, name) => each.down(name), story);
export const hasCommitted = (story: Story) => Boolean(operationOf(story)) && isCommitted(operationOf(story));

export const restoreOf = (story: Story, lost = '') =>
  proposeRestore(story, { source: { plan: MOMENT, label: `backup ${BACKUP}` }, lost: hosts(lost) });
export const restoring = (story: Story, lost = '') => accept(story, restoreOf(story, lost));
export const recovering = (story: Story, lost = '', from?: string) =>
  accept(story, proposeRecover(story, { lost: hosts(lost), from }));
export const accept = (story: Story, { action }: Proposal) => perform(story, action, {});

export function queued(story: Story, ...backups: string[]): Story {
  const spec = { memberCount: 3, etcdVersion: VERSION };
  const commands = backups.map((backup) => ({ key: `control/${backup}`, timestampNs: 1n, backup, spec }));
  return story.stored({ commands: yes({ commands, unreadable: [] }) });
}

/** Its daemon answers again, as it did in the earlier story. */
export function back(story: Story, name: string, earlier: Story): Story {
  const view = structuredClone(earlier.daemons.find((daemon) => daemon.name === name));
  return story.with(({ daemons }) =>
    Object.assign(
      daemons.find((daemon) => daemon.name === name),
      view,
    ),
  );
}

function obey(story: Story, to: string, order: Order, endings: Endings): Story {
  const operation = operationOf(story);
  if (order.kind === 'enter-staged') {
    const { diskId } = reportOf(story, to).disk as { diskId: string };
    return operation.members
      .reduce((each, { name }) => each.unlisted(name).added(name, { learner: false }), story)
      .member(to)
      .where(to, (report) => Object.assign(report.disk, { diskId, token: operation.token }))
      .with((next) => {
        next.etcdMembers = next.etcdMembers
          .map((entry) => ({ ...entry, name: new URL(entry.peerUrls[0]).hostname }))
          .filter(({ name }) => operation.members.some((member) => member.name === name));
      });
  }
  if (order.kind === 'retire') return story;
  if (order.kind !== 'start-job') throw new Error(`the story cannot carry out ${order.kind}`);
  const result = {
    'read-log': { term: '2', index: '9000' },
    prepare: { backup: BACKUP, revision: '1000', highestRevision: '1000', highestEpoch: 1, tokens: [] },
    stage: { revision: String(restoredRevision(operation.floorRevision ?? 0n)), hash: 'same' },
  }[order.type];
  const ending = endings[`${order.type} ${to}`];
  return withJob(story, to, {
    id: order.id,
    ...ending,
    result: { ...result, ...ending?.result },
  });
}

/** Daemons that answer stop sealed data, and set retired data aside, as they learn of the record. */
function learn(story: Story): Story {
  return story.with(({ daemons, record }) => {
    const operation = restoreIn(record);
    for (const report of daemons.flatMap((daemon) => daemon.report ?? [])) {
      if (report.disk.holds !== 'member') continue;
      const isRetired = record.retiredTokens.includes(tokenOf(report.disk));
      if (isRetired || (operation?.sealed && operation.oldToken === report.disk.token))
        report.probe = { serving: false };
      if (isRetired) report.disk = { holds: 'nothing', diskId: report.disk.diskId, pristine: false };
    }
  });
}

function perform(story: Story, action: Action, endings: Endings): Story {
  const next = learn(story.after(act(action, '')).with((each) => (each.freshToken += '+')));
  const marked = action.store?.some(({ kind }) => kind === 'write-marker')
    ? next.stored({ marker: yes(true) })
    : next;
  return (action.orders ?? []).reduce((each, { to, order }) => obey(each, to, order, endings), marked);
}

/** Carries out the planner's steps until it waits, the restore ends, or it has taken one that matches `until`. */
export function play(start: Story, { until, endings = {} }: { until?: RegExp; endings?: Endings } = {}) {
  const steps: string[] = [];
  for (let story = start; steps.length < 50;) {
    const verdict = plan(story);
    if (verdict.kind !== 'act') return { story, steps };
    story = perform(story, verdict.action, endings);
    steps.push(verdict.reason);
    if (!story.operation || until?.test(verdict.reason)) return { story, steps };
  }
  throw new Error(`the planner does not come to rest:\n${steps.slice(-10).join('\n')}`);
}
