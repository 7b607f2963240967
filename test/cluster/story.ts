import { expect } from 'chai';
import type { EtcdMember } from '../../src/cluster/etcd-facts.js';
import { no, unknown, yes } from '../../src/cluster/known.js';
import { operationsAfter } from '../../src/cluster/next-record.js';
import type { DaemonView, Observation, StoreView } from '../../src/cluster/observation.js';
import { keep } from '../../src/cluster/operations/actions.js';
import { exclusiveIn } from '../../src/cluster/operations/entry.js';
import type { Order } from '../../src/cluster/order.js';
import { plan } from '../../src/cluster/planner.js';
import { PROTOCOL_LEVEL } from '../../src/cluster/releases.js';
import { both, type Action, type Verdict } from '../../src/cluster/verdict.js';
import { quorumOf } from '../../src/cluster/quorum.js';
import { firstRecord, positionOf, RECORD_FORMAT, type ClusterRecord } from '../../src/cluster/record.js';
import type { Job, Report } from '../../src/cluster/report.js';
import type { ClusterSpec } from '../../src/cluster/spec.js';
import { blankReport, idOf, memberReport, NOW_MS, TOKEN, urlsOf, VERSION } from './story-reports.js';

export { idOf, NOW_MS, TOKEN, urlsOf, VERSION };

const GRACE_MS = 30 * 60_000;
const namesOf = (count: number) => [...'abcdefg'].slice(0, count).map((letter) => `etcd-${letter}`);

/**
 * An observation that a test tells step by step. Each step gives a new story, in which etcd's quorum,
 * its member list and the copies of the record follow from what was told.
 */
export class Story implements Observation {
  clusterName = 'etcd';
  nowMs = NOW_MS;
  level = PROTOCOL_LEVEL;
  leader: Observation['leader'] = { name: 'etcd-a', term: 1 };
  expectedNames: string[] = [];
  deadMemberGraceMs = GRACE_MS;
  freshToken = 'fresh';
  life: Observation['life'] = no;
  trustsStore = true;
  store: StoreView = {
    url: 'file:///store',
    record: no,
    spec: no,
    marker: no,
    paused: no,
    commands: no,
    newestBackup: no,
  };
  record: ClusterRecord | undefined;
  daemons: DaemonView[] = [];
  /** etcd's own list. */
  etcdMembers: EtcdMember[] = [];
  etcdLeader = 'etcd-a';
  version = VERSION;

  /** The formation, join or restore in the record. */
  get operation() {
    return exclusiveIn(this.record);
  }

  /** As the status shows it. */
  get lastOutcome() {
    return this.record.outcomes.findLast(({ isStep }) => !isStep);
  }

  /** The record's operation of this kind. */
  of(kind: string) {
    return this.record.operations.find((operation) => operation.kind === kind);
  }

  /** The record has these operations too. */
  running(...operations): Story {
    return this.recorded(operationsAfter(this.record, both(...operations.map((each) => keep(each)))));
  }

  /** For anything that has no word of its own. */
  with(edit: (story: Story) => void): Story {
    const story = Object.assign(new Story(), structuredClone({ ...this }));
    edit(story);
    story.#settle();
    return story;
  }

  /** Edits one daemon's report. Whether it serves, and its member list, follow from the rest. */
  where(name: string, edit: (report: Report) => void): Story {
    return this.with((story) => edit(story.#daemon(name).report));
  }

  /** The host is off: neither its daemon nor its etcd answers. */
  down(name: string, { forMs = 0 } = {}): Story {
    return this.with((story) => {
      Object.assign(story.#daemon(name), {
        report: undefined,
        silence: 'connection refused',
        missedForMs: forMs,
      });
    });
  }

  /** Its daemon answers, and its etcd keeps exiting. */
  failing(name: string, lastError = 'bad flag', failures = 1): Story {
    return this.where(name, (report) => {
      report.process = { ...report.process, phase: 'failing', failures, lastError };
      report.probe = { serving: false };
    });
  }

  /** It came back with another, blank disk. */
  wiped(name: string): Story {
    return this.with((story) => story.#put(blankReport(name, story.version, `new-disk-${name}`)));
  }

  /** A daemon with a blank disk that is not a member. */
  spare(name: string): Story {
    return this.with((story) => story.#put(blankReport(name, story.version)));
  }

  /** It is in etcd's list and runs, whatever the record says. */
  member(name: string, { learner = false } = {}): Story {
    return this.unlisted(name).with((story) => {
      story.etcdMembers.push({ id: idOf(name), name, peerUrls: urlsOf(name).peer, isLearner: learner });
      story.#put({ ...memberReport(name, story.version), record: story.record && positionOf(story.record) });
      story.#daemon(name).report.probe.status.isLearner = learner;
    });
  }

  /** It has been added to etcd's list and has never started. */
  added(name: string, { learner = true } = {}): Story {
    return this.with((story) => {
      story.etcdMembers.push({ id: idOf(name), name: '', peerUrls: urlsOf(name).peer, isLearner: learner });
    });
  }

  /** It has been removed from etcd's list. */
  unlisted(name: string): Story {
    return this.with(
      (story) => (story.etcdMembers = story.etcdMembers.filter(({ id }) => id !== idOf(name))),
    );
  }

  behind(name: string, entries: number): Story {
    return this.where(name, ({ probe }) => (probe.status.appliedIndex -= BigInt(entries)));
  }

  /** Its member runs this version. */
  runs(name: string, version: string): Story {
    return this.where(name, (report) => {
      Object.assign(report.disk, { etcdVersion: version });
      report.probe.status.version = version;
    });
  }

  /** Every host that answers, or those named, has binaries of these versions and no other. */
  binaries(versions: string[], ...names: string[]): Story {
    return this.with(({ daemons }) => {
      for (const { name, report } of daemons) {
        if (report && (names.length === 0 || names.includes(name))) report.host.etcdVersions = versions;
      }
    });
  }

  /** The spec has changed, and the leader has noted it in the record. */
  wants(change: Partial<ClusterSpec>): Story {
    const spec = { ...(this.store.spec.is === 'yes' ? this.store.spec.value : this.record.spec), ...change };
    const story = this.stored({ spec: yes(spec) });
    return story.record ? story.recorded({ spec }) : story;
  }

  /** Changes the record, in the store too. */
  recorded(change: Partial<ClusterRecord>): Story {
    return this.with((story) => {
      story.record = {
        format: RECORD_FORMAT,
        writerLevel: PROTOCOL_LEVEL,
        operations: [],
        outcomes: [],
        ...story.record,
        ...change,
      };
      story.store.record = yes({ record: story.record, version: 'v1' });
      for (const { report } of story.daemons) if (report) report.record = positionOf(story.record);
    });
  }

  /** The leader has written the record that the verdict asks for. */
  after(verdict: Verdict): Story {
    const stamp = {
      term: 1,
      leader: 'etcd-a',
      nonce: 'nonce',
      history: [],
      serial: (this.record?.serial ?? 0) + 1,
    };
    const action = actionOf(verdict);
    return this.recorded({ ...stamp, ...action.record, ...operationsAfter(this.record, action) });
  }

  /** Changes what the store answers, and nothing else. */
  stored(change: Partial<StoreView>): Story {
    return this.with(({ store }) => Object.assign(store, change));
  }

  storeDown(reason = 'timed out'): Story {
    const lost = unknown(reason);
    return this.stored({ record: lost, spec: lost, marker: lost, paused: lost, newestBackup: lost });
  }

  /** Neither the store nor any daemon has a record. */
  unrecorded(): Story {
    return this.stored({ record: no, newestBackup: no }).with((story) => {
      story.record = undefined;
      for (const { report } of story.daemons) delete report?.record;
    });
  }

  later(ms: number): Story {
    return this.with((story) => (story.nowMs += ms));
  }

  #daemon(name: string): DaemonView {
    const daemon = this.daemons.find((each) => each.name === name);
    if (!daemon) throw new Error(`the story has no daemon called ${name}`);
    return daemon;
  }

  #put(report: Report): void {
    const others = this.daemons.filter(({ name }) => name !== report.name);
    this.daemons = [...others, { name: report.name, report, missedForMs: 0 }].sort((a, b) =>
      a.name < b.name ? -1 : 1,
    );
  }

  #settle(): void {
    const running = this.daemons.flatMap(({ report }) => (report?.probe.status ? report.probe : []));
    const voters = this.etcdMembers.filter(({ isLearner }) => !isLearner).map(({ id }) => id);
    const voting = running.filter(({ status }) => voters.includes(status.memberId));
    const hasQuorum = voting.length >= quorumOf(voters.length);
    const leader = voting.find(({ status }) => status.memberId === idOf(this.etcdLeader)) ?? voting[0];
    for (const probe of running) {
      probe.serving = hasQuorum && voting.includes(probe);
      probe.members = probe.status.isLearner ? undefined : this.etcdMembers;
      probe.status.leaderId = hasQuorum ? leader.status.memberId : 0n;
    }
  }
}

/** Daemons with blank disks, and a store that holds only the spec. */
export function blankHosts(count = 3, { version = VERSION } = {}): Story {
  const names = namesOf(count);
  const empty = new Story().with((story) => Object.assign(story, { version, expectedNames: names }));
  return names
    .reduce((story, name) => story.spare(name), empty)
    .stored({ spec: yes({ memberCount: count, etcdVersion: version }) });
}

/** A healthy cluster with nothing to do, which etcd-a leads. */
export function voters(count: number, { version = VERSION } = {}): Story {
  const names = namesOf(count);
  const content = firstRecord({
    clusterName: 'etcd',
    clusterUid: 'uid',
    token: TOKEN,
    voters: names.map((name) => ({ name, diskId: `disk-${name}` })),
    spec: { memberCount: count, etcdVersion: version },
  });
  return names
    .reduce((story, name) => story.member(name), blankHosts(count, { version }))
    .stored({ marker: yes(true), newestBackup: unknown('not looked for') })
    .recorded({ ...content, term: 1, serial: 10, nonce: 'nonce', leader: 'etcd-a', history: [] });
}

export function threeVoters(options?: { version?: string }): Story {
  return voters(3, options);
}

/** The leader has written the record for its next step. */
export const step = (story: Story) => story.after(plan(story));

/** The daemon reports this job, which is done unless it says otherwise, in place of any with its id. */
export function withJob(story: Story, name: string, change: Partial<Job>): Story {
  const job: Job = { id: '', state: 'done', doneBytes: 0, totalBytes: 0, message: '', result: {}, ...change };
  return story.where(
    name,
    (report) => (report.jobs = [...report.jobs.filter(({ id }) => id !== job.id), job]),
  );
}

/** The verdict's action. Any other verdict fails the test, and shows what it was. */
export function actionOf(verdict: Verdict): Action {
  expect(verdict.kind, 'reason' in verdict ? verdict.reason : 'nothing to do').to.equal('act');
  return verdict.action;
}

/** The reason and the advice of a verdict that waits, one to a line. Any other verdict fails the test. */
export function waitOf(verdict: Verdict): string {
  expect(verdict.kind, 'reason' in verdict ? verdict.reason : 'nothing to do').to.equal('wait');
  return [verdict.reason, ...verdict.advice].join('\n');
}

/** The formation, join or restore that the verdict puts in the record. */
export const begunBy = (verdict: Verdict) => exclusiveIn(operationsAfter(undefined, actionOf(verdict)));

/** An order's kind, or the type of the job that it starts. */
export const kindOf = (order: Order) => (order.kind === 'start-job' ? order.type : order.kind);

/** The verdict's orders as `kind → receiver`. */
export function ordersOf(verdict: Verdict): string[] {
  return (actionOf(verdict).orders ?? []).map(({ to, order }) => `${kindOf(order)} → ${to}`);
}
