import { expect } from 'chai';
import { plan } from '../../../src/cluster/planner.js';
import { proposeReplacement } from '../../../src/cluster/operations/replace/steps.js';
import { proposeResize } from '../../../src/cluster/operations/resize/steps.js';
import { statusOf } from '../../../src/cluster/status.js';
import { pass } from '../../../src/cluster/verdict.js';
import { accept, play, ready } from './play.js';
import {
  actionOf,
  idOf,
  NOW_MS,
  ordersOf,
  threeVoters,
  VERSION,
  voters,
  waitOf,
  type Story,
} from '../story.js';

const HOUR_MS = 3_600_000;
const REFUSAL = 'etcd-c found data inconsistency with peers';
const hash = (value: string, compacted = '100') => ({ hash: value, compacted });
const [X, Y, Z] = [hash('1'), hash('2'), hash('3')];

function checked(story = threeVoters(), intervalMs = HOUR_MS): Story {
  return story
    .recorded({ history: [{ atMs: NOW_MS, leader: 'etcd-a', text: 'formed', attempts: 1 }] })
    .where('etcd-a', ({ host }) => (host.hashIntervalMs = intervalMs));
}

/** One comparison, in which the members answer in the order of their names. A text is a failure. */
function compare(due: Story, ...answers): Story {
  const verdict = plan(due);
  expect(ordersOf(verdict)).to.have.length(answers.length);
  const answered = due.after(verdict).with(({ daemons }) => {
    for (const [index, answer] of answers.entries()) {
      const ended =
        typeof answer === 'string'
          ? { state: 'failed', message: answer, result: {} }
          : { state: 'done', result: answer };
      daemons[index].report.jobs = [{ id: 'fresh/hash', ...ended } as never];
    }
  });
  return answered
    .after(plan(answered))
    .with(({ daemons }) => daemons.forEach(({ report }) => report?.jobs.splice(0)));
}

const statusIn = (story: Story) => statusOf(story, plan(story), 'etcd-a');
const replaced = (story: Story) => actionOf(plan(story)).operations?.replace?.name;

describe("comparing the members' hashes", () => {
  const due = (story?: Story) => checked(story).later(HOUR_MS);

  it('happens on a schedule, and leaves no trace but the status while they agree', () => {
    expect(plan(checked().later(HOUR_MS - 1))).to.equal(pass);
    expect(actionOf(plan(due())).quiet).to.equal(true);
    const story = compare(due(), X, X, X);
    expect(statusIn(story).hashCheck).to.include({ result: 'agree', revision: 5000n });
    expect(plan(story.later(HOUR_MS - 1))).to.equal(pass);
    expect(ordersOf(plan(story.later(HOUR_MS)))).to.have.length(3);
  });

  it('waits an interval for each gigabyte, since etcd holds up writes while it hashes', () => {
    const large = checked().with(({ daemons }) =>
      daemons.forEach(({ report }) => (report.probe.status.dbInUseBytes = 4e9)),
    );
    expect(plan(large.later(4 * HOUR_MS - 1))).to.equal(pass);
    expect(ordersOf(plan(large.later(4 * HOUR_MS)))).to.have.length(3);
  });

  it('follows a restart, once', () => {
    const restarted = (story: Story, forMs: number) =>
      story.where('etcd-b', ({ host }) => (host.restartedForMs = forMs));
    expect(plan(restarted(checked(), 1000))).to.equal(pass);
    const story = compare(restarted(checked(), 5000), X, X, X).later(60_000);
    expect(plan(restarted(story, 65_000))).to.equal(pass);
    expect(ordersOf(plan(restarted(story, 5000)))).to.have.length(3);
  });

  it('is nothing to wait for, and hides nothing that is', () => {
    expect(statusIn(due())).to.deep.include({ waitingFor: '', pending: [] });
    expect(ordersOf(plan(due().down('etcd-c')))).to.have.length(2);
    expect(statusIn(due().down('etcd-c')).advice.join()).to.include('bring etcd-c back');
  });

  it('is off with an interval of 0, and among mixed versions', () => {
    expect(plan(checked(threeVoters(), 0).later(HOUR_MS))).to.equal(pass);
    expect(plan(due().where('etcd-b', ({ probe }) => (probe.status.version = '3.5.17')))).to.equal(pass);
  });

  it('uses a revision that a majority has reached', () => {
    for (const revision of [3n, 9000n]) {
      const story = due().where('etcd-a', ({ probe }) => (probe.status.revision = revision));
      expect(actionOf(plan(story)).operations.compare.revision).to.equal(5000n);
    }
  });

  it('asks again a daemon that has forgotten the job', () => {
    const story = due()
      .after(plan(due()))
      .where('etcd-a', ({ jobs }) => jobs.push({ id: 'fresh/hash', state: 'running' } as never));
    expect(ordersOf(plan(story))).to.deep.equal(['hash → etcd-b', 'hash → etcd-c']);
  });

  it('names the member that differs at once, and replaces it after a second comparison', () => {
    const once = compare(due(), X, Y, X);
    expect(statusIn(once).health).to.equal('degraded');
    expect(statusIn(once).summary).to.include("the data on etcd-b differs from the majority's");
    expect(replaced(once)).to.equal(undefined);
    expect(actionOf(plan(compare(once, X, Y, X))).operations?.replace).to.include({
      name: 'etcd-b',
      suspect: true,
    });
    expect(plan(compare(once, X, X, X))).to.equal(pass);
    expect(replaced(compare(once, Y, X, X))).to.equal(undefined);
  });

  it('counts a member that has lost revisions as differing', () => {
    const stuck = { stuckAt: '4000' };
    expect(replaced(compare(compare(due(), stuck, X, X), stuck, X, X))).to.equal('etcd-a');
  });

  it('replaces nobody without a majority that agrees', () => {
    for (const [story, answers] of [
      [due(), [X, Y, Z]],
      [due(voters(2)), [X, Y]],
      [due(voters(5)), [X, X, Y, Y, Z]],
    ] as const) {
      const twice = compare(compare(story, ...answers).later(60_000), ...answers);
      expect(waitOf(plan(twice))).to.include('no majority shows which is right');
      expect(statusIn(twice).health).to.equal('degraded');
    }
  });

  it('takes neither another compaction nor an error for a difference, and says so if it lasts', () => {
    const once = compare(due(), X, X, hash('2', '200'));
    expect(statusIn(once)).to.deep.include({ health: 'healthy', warnings: [] });
    const thrice = compare(compare(once, X, X, 'timed out'), X, X, 'timed out');
    expect(plan(thrice)).to.equal(pass);
    expect(statusIn(thrice).warnings).to.deep.equal([
      "the members' data could not be compared: etcd-c: timed out",
    ]);
  });

  it("replaces a member that etcd's own check keeps from starting, if the others agree", () => {
    const story = checked().failing('etcd-c', REFUSAL);
    expect(replaced(compare(compare(story, X, X), X, X))).to.equal('etcd-c');
  });

  it('spares a member that cannot start because another is wrong', () => {
    const three = compare(checked().failing('etcd-c', REFUSAL), X, Y);
    expect(plan(compare(three.later(60_000), X, Y)).kind).to.equal('wait');
    const five = checked(voters(5)).failing('etcd-e', REFUSAL);
    expect(compare(five, X, X, X, Y).record.hashes.last.members.map(({ name }) => name)).to.deep.equal([
      'etcd-d',
    ]);
  });

  it('restarts no member while one is suspected, since that one would keep it from starting again', () => {
    const stale = (story: Story) => story.where('etcd-c', ({ process }) => (process.settingsStale = true));
    const comparing = (story: Story) =>
      story
        .after(plan(story))
        .with(({ daemons }) =>
          daemons.forEach(({ report }) =>
            report.jobs.push({ id: 'fresh/hash', state: 'done', result: X } as never),
          ),
        );
    const split = stale(compare(due(), X, Y, Z));
    expect(
      statusIn(split)
        .pending.map(({ reason }) => reason)
        .join(),
    ).to.include('no member is restarted');
    const cleared = comparing(compare(due(), X, Y, X));
    expect(ordersOf(plan(stale(cleared.after(plan(cleared)))))).to.deep.equal(['restart → etcd-c']);
  });

  it('compares again while an upgrade waits for the outcome', () => {
    const upgrade = {
      kind: 'upgrade',
      id: 'up',
      startedMs: NOW_MS,
      from: VERSION,
      to: '3.5.99',
      backup: 'b',
    };
    const story = compare(due(), X, Y, X)
      .binaries([VERSION, '3.5.99'])
      .wants({ etcdVersion: '3.5.99' })
      .running({ ...upgrade, checked: ['3.5.99'], moves: [] });
    expect(ordersOf(plan(story))).to.deep.equal(['hash → etcd-a', 'hash → etcd-b', 'hash → etcd-c']);
  });

  it('does not wait for a sound member that only the diverged one keeps from starting', () => {
    const replacing = (story: Story, ...answers) => {
      const found = compare(compare(due(story), ...answers), ...answers);
      return found.after(plan(found)).failing('etcd-c', REFUSAL);
    };
    const five = plan(replacing(voters(5), X, Y, X, X, X));
    expect(actionOf(five).orders[0].order).to.include({ kind: 'remove-member', id: idOf('etcd-b') });
    expect(waitOf(plan(replacing(threeVoters(), X, Y, X)))).to.include('stop the daemon on etcd-b');
  });

  it('looks into a member that refuses to start, although a change waits for that member', () => {
    const rotation = {
      kind: 'rotate-ca',
      id: 'r',
      startedMs: NOW_MS,
      stage: 'trust',
      names: [],
      successors: [],
    };
    const story = checked().running(rotation).failing('etcd-c', REFUSAL);
    expect(replaced(compare(compare(story, X, X), X, X))).to.equal('etcd-c');
  });

  it('keeps every copy of the data until the members agree', () => {
    const split = ready(compare(due(), X, Y, Z)).binaries([VERSION, '3.4.23']);
    for (const change of [{ memberCount: 1 }, { etcdVersion: '3.4.23' }]) {
      const { story } = play(split.wants(change), /removing|shut out/);
      expect(waitOf(plan(story))).to.include('could keep the wrong data');
    }
  });

  it('keeps the members of the majority while another differs', () => {
    const found = compare(due(), X, Y, X);
    expect(() => proposeReplacement(found, 'etcd-c')).to.throw('the data on etcd-b differs');
    expect(proposeReplacement(found, 'etcd-b').summary).to.equal('replace etcd-b');
    const asked = accept(due(), proposeReplacement(due(), 'etcd-c'));
    const { outcome } = actionOf(plan(asked.recorded({ hashes: found.record.hashes })));
    expect(outcome.message).to.include('etcd-c is not replaced');
  });

  it('keeps a suspicion through a comparison that fails, and looks again after a while', () => {
    const failed = compare(compare(due(), X, Y, X), X, 'timed out', X);
    expect(statusIn(failed).summary).to.include('the data on etcd-b differs');
    expect(statusIn(failed).warnings).to.deep.equal([
      "the members' data could not be compared: etcd-b: timed out",
    ]);
    expect(plan(failed)).to.equal(pass);
    expect(replaced(compare(failed.later(60_000), X, Y, X))).to.equal('etcd-b');
  });

  it('has a new member copy the data of the majority', () => {
    const found = compare(due(), Y, X, X).wiped('etcd-c');
    const { steps } = play(found, /will join/);
    expect(steps.at(-2)).to.equal("moving etcd's leadership from etcd-a to etcd-b");
  });

  it('adds no member while no majority agrees, since the copy would decide it', () => {
    const split = ready(compare(due(), X, Y, Z));
    const grown = accept(split, proposeResize(due().spare('etcd-d').spare('etcd-e'), 5));
    expect(waitOf(plan(grown.spare('etcd-d')))).to.include('could copy the wrong data');

    const replace = (story: Story, name: string) =>
      play(accept(story, proposeReplacement(story, name)), /was removed|will join/).story;
    const two = replace(split, 'etcd-c');
    expect(two.lastOutcome.message).to.include('could copy the wrong data');
    const again = compare(
      two.with((story) => (story.freshToken = 'fresh')),
      X,
      Y,
    );
    expect(waitOf(plan(again))).to.include('member replace');
    expect(replace(two, 'etcd-b').operation.kind).to.equal('join');
  });

  it('keeps a missing voter while no majority agrees, until an operator replaces it', () => {
    const split = compare(due().down('etcd-c'), X, Y);
    const overdue = ready(split).down('etcd-c', { forMs: HOUR_MS }).spare('etcd-d');
    expect(plan(overdue).kind).to.equal('wait');
    expect(statusIn(overdue).advice.join()).to.include('can show which of the others is right');
    const { story } = play(accept(overdue, proposeReplacement(overdue, 'etcd-c')), /was removed/);
    expect(story.lastOutcome.message).to.include('etcd-c was removed');
  });

  it('gives advice that can be followed when a voter refuses to start and no majority agrees', () => {
    const refusing = ready(compare(due().failing('etcd-c', REFUSAL), X, Y)).failing('etcd-c', REFUSAL);
    expect(statusIn(refusing).advice.join())
      .to.include('member replace etcd-c')
      .and.not.include('bring etcd-c back');
    const { story } = play(accept(refusing, proposeReplacement(refusing, 'etcd-c')), /was removed/);
    expect(story.lastOutcome.message).to.include('etcd-c was removed');
  });

  it('ends a replacement that waits for another voter, so that this one can be replaced too', () => {
    const replace = (story: Story, name: string) =>
      play(accept(story, proposeReplacement(story, name))).story;
    const refusing = (story: Story) => story.failing('etcd-d', REFUSAL).failing('etcd-e', REFUSAL);
    const split = replace(refusing(ready(compare(refusing(due(voters(5))), X, X, Y))), 'etcd-d');
    expect(split.lastOutcome.message).to.include('etcd-d was removed, but etcd-e');
    expect(proposeReplacement(split, 'etcd-e').summary).to.equal('replace etcd-e');

    const damaged = ready(voters(5)).failing('etcd-d', 'panic').failing('etcd-e', 'panic');
    const waiting = replace(damaged, 'etcd-d');
    expect(statusIn(waiting).advice.join()).to.include('member replace etcd-e');
    expect(() => proposeReplacement(waiting, 'etcd-e')).to.throw('under way');
    const later = play(waiting.later(120_000)).story;
    expect(proposeReplacement(later, 'etcd-e').summary).to.equal('replace etcd-e');
  });

  it('lets a dead voter be replaced before the one that differs, which waits for it', () => {
    const found = compare(compare(due(voters(5)), X, Y, X, X, X), X, Y, X, X, X);
    const stuck = ready(found.after(plan(found)))
      .down('etcd-e')
      .spare('etcd-f');
    expect(waitOf(plan(stuck))).to.include('no other voter may stop');
    expect(() => proposeReplacement(stuck, 'etcd-c')).to.throw('replacing etcd-b is under way');
    const { story } = play(accept(stuck, proposeReplacement(stuck, 'etcd-e')), /has been replaced/);
    expect(story.lastOutcome.message).to.include('etcd-e has been replaced');
    expect(replaced(story)).to.equal('etcd-b');
  });

  it('forgets its finding at a restore', () => {
    const story = compare(compare(due(), X, Y, X), X, Y, X).recorded({ epoch: 2 });
    expect(plan(story)).to.equal(pass);
    expect(statusIn(story).health).to.equal('healthy');
  });
});
