import { expect } from 'chai';
import { yes } from '../../src/cluster/known.js';
import { proposeCancel } from '../../src/cluster/operations/table.js';
import { plan } from '../../src/cluster/planner.js';
import { voterNames } from '../../src/cluster/record.js';
import { REVISION_JUMP } from '../../src/cluster/operations/restore/state.js';
import { proposeLoss, proposeRestore } from '../../src/cluster/operations/restore/request.js';
import {
  accept,
  back,
  hasCommitted,
  hosts,
  operationOf,
  play,
  recovering,
  restoreOf,
  restoring,
  without,
} from './restore-play.js';
import {
  actionOf,
  blankHosts,
  NOW_MS,
  ordersOf,
  threeVoters,
  TOKEN,
  voters,
  waitOf,
  type Story,
} from './story.js';

const STAGED = { until: /^staging the data/ };
const COMMITTED = { until: /^committing/ };
const broken = (story: Story, name: string, phase: 'stopped' | 'running' = 'stopped') =>
  story.where(name, (report) => {
    report.disk = { holds: 'unknown', reason: 'input/output error' };
    report.process.phase = phase;
    report.probe = { serving: false };
  });

describe('a restore', () => {
  it('stages while the old cluster serves, commits, and opens the next epoch', () => {
    const staged = play(restoring(threeVoters()), STAGED).story;
    expect(staged.daemons.map(({ report }) => report.probe.serving)).to.eql([true, true, true]);
    expect(staged.record).to.include({ epoch: 1, token: TOKEN });
    const { story, steps } = play(staged);
    expect(steps.slice(0, -1)).to.eql([
      'committing to epoch 2: the staged data agrees on etcd-a, etcd-b and etcd-c',
      'the old cluster can no longer serve',
      'starting etcd 3.5.16 on etcd-a, etcd-b and etcd-c',
    ]);
    expect(story.record.retiredTokens).to.eql([TOKEN]);
    expect(story.lastOutcome.advice.join()).to.include('restore set-aside-token');
    expect(plan(story).kind).to.equal('pass');
  });

  it('creates the record on new hosts, in an epoch above all that the store knows', () => {
    const start = blankHosts().stored({ newestBackup: yes('backup-1') });
    const endings = { 'prepare etcd-a': { result: { highestEpoch: 4, tokens: ['x', 'y'] } } };
    const { record, lastOutcome } = play(restoring(start), { endings }).story;
    expect([lastOutcome.result, record.epoch]).to.eql(['done', 5]);
    expect(record.retiredTokens).to.include.members(['x', 'y']);
  });

  it('of data that was set aside says how old that is, and refuses a name that no host has', () => {
    const undo = (story: Story) => proposeRestore(story, { source: { setAside: 'old' }, lost: [] });
    const kept = threeVoters().where('etcd-b', ({ host }) => {
      host.setAside = [{ token: 'old', atMs: NOW_MS - 86_400_000, sizeBytes: 1 }];
    });
    expect(undo(kept).warnings[0]).to.include('on etcd-b was last written at 2026-02-28T10:00:00Z');
    expect(play(accept(kept, undo(kept))).story.lastOutcome.message).to.include('from etcd-b');
    expect(() => undo(threeVoters())).to.throw('no daemon that answers has set-aside-old');
  });

  describe('lets one epoch serve', () => {
    // One seat may be left over from a change of size, so four seats are judged as three voters, and two as one.
    const MOST_SILENT = { 1: 0, 2: 0, 3: 1, 4: 1, 5: 2 };
    for (const [count, most] of Object.entries(MOST_SILENT)) {
      it(`of ${count}: it goes on with ${most} silent, and waits for one more until that is lost`, () => {
        const cluster = voters(Number(count)).spare('etcd-g');
        const last = (silent: number) => 'abcde'.slice(Number(count) - silent, Number(count));
        expect(hasCommitted(play(restoring(without(cluster, last(most))), COMMITTED).story)).to.equal(true);

        const short = without(cluster, last(most + 1));
        expect(restoreOf(short).warnings.join()).to.include(`--lost ${hosts(last(most + 1)).join(',')}`);
        const { story } = play(restoring(short));
        expect(waitOf(plan(story)))
          .to.include('could still serve the old data')
          .and.include('member lost');
        const declared = accept(story, proposeLoss(story, hosts(last(1))));
        expect(play(declared).story.lastOutcome.result).to.equal('done');
      });
    }

    it('and does not commit if too many go silent after staging', () => {
      const five = play(restoring(without(voters(5), 'de')), STAGED).story.down('etcd-c');
      const { story } = play(play(five).story.later(15_000));
      expect([hasCommitted(story), waitOf(plan(story))]).to.satisfy(
        ([committed, reason]) =>
          !committed && reason.startsWith('etcd-c, etcd-d and etcd-e could still serve'),
      );
    });

    it('and starts no new member until enough old ones have set their data aside', () => {
      const start = threeVoters();
      const committed = play(restoring(start), COMMITTED).story;
      const story = back(back(committed, 'etcd-b', start), 'etcd-c', start);
      expect(ordersOf(plan(story))).to.eql(['retire → etcd-b', 'retire → etcd-c']);
      expect(() => restoreOf(story)).to.throw('still waits for etcd-b and etcd-c');
    });

    it('and takes --lost for a daemon whose volume is broken, unless its etcd runs', () => {
      const story = broken(broken(threeVoters(), 'etcd-b'), 'etcd-c');
      expect(waitOf(plan(restoring(story)))).to.include('repair the volume of etcd-b and etcd-c');
      expect(play(restoring(story, 'bc')).story.lastOutcome.result).to.equal('done');
      expect(() => restoreOf(broken(story, 'etcd-c', 'running'), 'bc')).to.throw('etcd-c is not lost');
    });

    it('and refuses --lost for a stranger or a host with data, and forgets it for one that returns', () => {
      expect(() => restoreOf(threeVoters(), 'x')).to.throw('"etcd-x" is not a voter');
      expect(() => restoreOf(threeVoters(), 'b')).to.throw('etcd-b is not lost');
      expect(actionOf(plan(threeVoters().recorded({ lost: ['etcd-b'] }))).record).to.eql({ lost: [] });
    });
  });

  describe('chooses its members again', () => {
    it('without one that stays silent, under another token', () => {
      const staged = play(restoring(threeVoters()), STAGED).story;
      const waiting = play(staged.down('etcd-c')).story;
      expect(waitOf(plan(waiting.later(14_000)))).to.include('etcd-c: its daemon does not answer');
      const { story, steps } = play(waiting.later(15_000));
      expect(steps[0]).to.equal('choosing the members again: etcd-c stopped answering');
      expect(voterNames(story.record)).to.eql(hosts('ab'));
      expect(story.record.token).not.to.equal(operationOf(staged).token);
    });

    it('when a disk is replaced', () => {
      const { story, steps } = play(play(restoring(threeVoters()), STAGED).story.wiped('etcd-c'));
      expect(steps[0]).to.include('the disk of etcd-c was replaced');
      expect(story.record.voters[2]).to.eql({ name: 'etcd-c', diskId: 'new-disk-etcd-c' });
    });
  });

  describe('leaves the old cluster as it was', () => {
    const FAULTS = {
      'the data staged on etcd-a, etcd-b and etcd-c differs': { result: { hash: 'other' } },
      'etcd-b: no space': { state: 'failed', message: 'no space' },
    } as const;
    for (const [cause, ending] of Object.entries(FAULTS)) {
      it(`and says: ${cause}`, () => {
        const { story } = play(restoring(threeVoters()), { endings: { 'stage etcd-b': ending } });
        expect(story.lastOutcome.message).to.include(`failed while staging: ${cause}`);
        expect(story.record).to.include({ epoch: 1, token: TOKEN });
        expect(plan(story).kind).to.equal('pass');
      });
    }
  });

  it('starts no member whose data, checked again after the commit, has another hash', () => {
    const opening = play(restoring(threeVoters()), { until: /no longer serve/ }).story;
    const story = opening.where('etcd-c', ({ jobs }) => (jobs.at(-1).result.hash = 'other'));
    expect(ordersOf(plan(story))).to.eql(['enter-staged → etcd-a', 'enter-staged → etcd-b']);
  });

  it('starts no member on a disk that was replaced after the others may have started', () => {
    const story = play(restoring(threeVoters()), { until: /no longer serve/ }).story.wiped('etcd-c');
    expect(ordersOf(plan(story))).to.eql(['enter-staged → etcd-a', 'enter-staged → etcd-b']);
  });

  it('names a way out when too few members can stage the data again after the commit', () => {
    const retiring = play(restoring(threeVoters()), COMMITTED).story.wiped('etcd-b').wiped('etcd-c');
    const gone = { state: 'failed', message: 'there is no backup', endedMs: NOW_MS } as const;
    const { story } = play(retiring, { endings: { 'stage etcd-b': gone, 'stage etcd-c': gone } });
    expect(waitOf(plan(story)))
      .to.include('etcd-b cannot stage the data')
      .and.include('etcd-manager-ctl recover');
    expect(operationOf(recovering(story)).purpose).to.equal('recover');
  });

  describe('starts 10^9 above the highest revision', () => {
    const HIGH = 7_000_000_000n;
    const atHigh = (story: Story) => story.where('etcd-b', ({ probe }) => (probe.status.revision = HIGH));
    const revisionAfter = (story: Story, endings = {}) =>
      operationOf(play(story, { ...COMMITTED, endings }).story).staged.revision >= HIGH + REVISION_JUMP;

    it('of a member, the record or the store', () => {
      expect([
        revisionAfter(restoring(threeVoters())),
        revisionAfter(restoring(atHigh(threeVoters()))),
        revisionAfter(restoring(threeVoters().recorded({ highestRevision: HIGH }))),
        revisionAfter(restoring(threeVoters()), {
          'prepare etcd-a': { result: { highestRevision: `${HIGH}` } },
        }),
      ]).to.eql([false, true, true, true]);
    });

    it('that the old cluster reaches during staging', () => {
      const story = atHigh(play(restoring(threeVoters()), STAGED).story);
      expect(play(story).steps[0]).to.include('no longer 10^9 revisions ahead');
      expect(revisionAfter(story)).to.equal(true);
    });

    it('also when a member is silent as staging begins', () => {
      const prepared = play(restoring(atHigh(threeVoters())), { until: /will stage/ }).story;
      expect(operationOf(play(prepared.down('etcd-c'), STAGED).story).floorRevision).to.equal(HIGH);
    });
  });

  describe('can be cancelled', () => {
    for (const until of [/will start the new epoch/, /will stage/, /^staging/]) {
      it(`after ${until}`, () => {
        const running = play(restoring(threeVoters()), { until }).story;
        expect(() => restoreOf(running)).to.throw('is under way');
        const story = accept(running, proposeCancel(running));
        expect(story.record).to.deep.include({ epoch: 1, token: TOKEN, operations: [] });
        expect([story.lastOutcome.result, plan(story).kind]).to.eql(['cancelled', 'pass']);
      });
    }

    it('without a majority of the old voters, which no other ending may do without', () => {
      expect(proposeCancel(restoring(without(threeVoters(), 'bc'))).action.withoutMajority).to.equal(true);
      const last = plan(play(restoring(threeVoters()), { until: /^starting etcd/ }).story);
      expect(actionOf(last).outcome.result).to.equal('done');
      expect(actionOf(last)).not.to.have.property('withoutMajority');
    });

    it('only before the commit', () => {
      for (const until of [/^committing/, /no longer serve/]) {
        const { story } = play(restoring(threeVoters()), { until });
        expect(() => proposeCancel(story)).to.throw('has passed its point of no return');
      }
    });
  });
});
