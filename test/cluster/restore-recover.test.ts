import { expect } from 'chai';
import { proposeCancel } from '../../src/cluster/operations/table.js';
import { plan } from '../../src/cluster/planner.js';
import { voterNames } from '../../src/cluster/record.js';
import { beginRestore, type Wish } from '../../src/cluster/operations/restore/beginning.js';
import { proposeLoss, proposeRecover } from '../../src/cluster/operations/restore/request.js';
import { proposeWithoutLeader } from '../../src/leader/takeover.js';
import { silentLog as log } from '../../src/runtime/log.js';
import {
  accept,
  back,
  hosts,
  operationOf,
  play,
  recovering,
  restoreOf,
  without,
  type Endings,
} from './restore-play.js';
import { threeVoters, voters, waitOf, type Story } from './story.js';

const logEnd = (term: number, index: number) => ({ result: { term: `${term}`, index: `${index}` } });
const twoOfFive = (from?: string) => recovering(without(voters(5), 'cde'), 'cde', from);
const TAKEN = /^taking the data/;
const originOf = (story: Story, endings: Endings) =>
  operationOf(play(story, { until: TAKEN, endings }).story).origin;
const B_IS_FRESHEST = { 'read-log etcd-b': logEnd(2, 9001) };

describe('a recover', () => {
  it('is refused with a quorum, with no survivor, or from a host without data', () => {
    const lone = threeVoters().wiped('etcd-b').wiped('etcd-c');
    expect(() => recovering(threeVoters())).to.throw('the cluster has a quorum');
    expect(() => recovering(lone.wiped('etcd-a'))).to.throw('no member that answers has data');
    expect(() => recovering(lone, '', 'etcd-b')).to.throw("etcd-b does not answer with the cluster's data");
  });

  it('shuts clients out before it reads any log', () => {
    const { story } = play(twoOfFive(), { until: /shutting clients out/ });
    expect(operationOf(story)).to.include({ sealed: true, phase: 'reading' });
    expect(story.daemons.flatMap(({ report }) => report?.jobs ?? [])).to.eql([]);
  });

  describe('takes the log', () => {
    it('with the highest term, and then the highest index', () => {
      expect(originOf(twoOfFive(), B_IS_FRESHEST)).to.equal('etcd-b');
      expect(originOf(twoOfFive(), { ...B_IS_FRESHEST, 'read-log etcd-a': logEnd(3, 10) })).to.equal(
        'etcd-a',
      );
    });

    it('that the operator names', () => {
      expect(originOf(twoOfFive('etcd-a'), B_IS_FRESHEST)).to.equal('etcd-a');
    });

    it('that can be read, if most can, and says which could not', () => {
      const endings = { 'read-log etcd-a': { state: 'failed', message: 'its log is damaged' } } as const;
      const noQuorum = threeVoters().failing('etcd-a').failing('etcd-b');
      const { steps } = play(recovering(noQuorum), { until: TAKEN, endings });
      expect(steps.at(-1)).to.match(/^taking the data of etcd-b.*passing over etcd-a: its log is damaged$/);
    });

    it('of a survivor that goes silent for a while, unless that is declared lost', () => {
      const start = twoOfFive();
      const story = play(play(start.down('etcd-b')).story.later(3_600_000)).story;
      expect(waitOf(plan(story)))
        .to.include('etcd-b may have the freshest data')
        .and.include('member lost etcd-b');
      expect(originOf(back(story, 'etcd-b', start), B_IS_FRESHEST)).to.equal('etcd-b');
      expect(originOf(accept(story, proposeLoss(story, ['etcd-b'])), B_IS_FRESHEST)).to.equal('etcd-a');
    });

    it('afresh if the chosen host restarts, since its disk may then be an older copy', () => {
      const chosen = play(twoOfFive(), { until: TAKEN }).story;
      const restarted = chosen.where('etcd-a', (report) => (report.jobs = []));
      const { story, steps } = play(restarted, { endings: B_IS_FRESHEST });
      expect(steps[0]).to.include('etcd-a has restarted since its log was read');
      expect(story.lastOutcome.message).to.include('from etcd-b');
    });

    it('of a survivor that returns before the commit', () => {
      const staged = play(recovering(without(voters(5), 'bcde'), 'bcde'), { until: /^staging/ }).story;
      const { story, steps } = play(back(staged, 'etcd-b', voters(5)), { endings: B_IS_FRESHEST });
      expect(steps[0]).to.include('etcd-b may have fresher data');
      expect(story.lastOutcome.message).to.include('from etcd-b');
    });
  });

  it('cancels itself if the data for a quorum returns before the commit, and not after', () => {
    const start = recovering(without(threeVoters(), 'bc'), 'bc');
    const outcomeAfter = (until: RegExp) =>
      play(back(play(start, { until }).story, 'etcd-b', threeVoters())).story.record;
    expect(outcomeAfter(/^staging/)).to.deep.nested.include({ epoch: 1, 'outcomes[0].result': 'cancelled' });
    expect(outcomeAfter(/^committing/)).to.deep.nested.include({ epoch: 2, 'outcomes[0].result': 'done' });
  });
});

describe('with too few daemons to elect a leader', () => {
  const alone = () => without(threeVoters(), 'bc').with((story) => (story.leader = undefined));

  /** Gives what was written to the record. */
  async function ask(story: Story, { dryRun = false, decide = restoreOf } = {}) {
    const written = [];
    const parts = {
      observer: { observe: async () => story },
      actor: { write: async (_cluster, term, action) => written.push({ term, action }) },
      log,
    };
    await proposeWithoutLeader(parts as never, decide, { dryRun });
    return written;
  }

  it('the one that is asked takes the next term, seats those that answer, and gives no order', async () => {
    const [{ term, action }] = await ask(alone(), { decide: (story) => proposeRecover(story, { lost: [] }) });
    expect([term, voterNames(action.record), action.orders]).to.eql([2, ['etcd-a'], undefined]);
  });

  it('nothing is written for a dry run, beside a leader, or where a majority answers', async () => {
    expect(await ask(alone(), { dryRun: true })).to.eql([]);
    expect(await ask(without(threeVoters(), 'bc'))).to.eql([]);
    expect(await ask(back(alone(), 'etcd-b', threeVoters()))).to.eql([]);
  });

  it('nothing is taken without the store', async () => {
    expect(await ask(alone().storeDown()).catch(({ code }) => code)).to.equal('unavailable');
  });

  it('the old voters are still waited for, also when it is asked again, and a cancel gives their seats back', () => {
    const story = recovering(recovering(alone()));
    expect(waitOf(plan(story))).to.include('etcd-b and etcd-c could still serve');
    expect(voterNames(accept(story, proposeCancel(story)).record)).to.eql(hosts('abc'));
  });
});

describe("a copy of the members' data that must lose nothing", () => {
  const wish: Wish = { purpose: 'downgrade', source: { kind: 'members' }, label: 'the data', lost: [] };
  const outcomeOf = (story: Story) =>
    play(accept(story, beginRestore(story, wish) as never)).story.lastOutcome;

  it('does not count a cloned volume towards the majority that it reads', () => {
    const two = threeVoters().down('etcd-c');
    const cloned = two.where('etcd-b', ({ disk }) => Object.assign(disk, { cloned: true }));
    expect(outcomeOf(two).result).to.equal('done');
    expect(outcomeOf(cloned).message).to.include('too few members could read their logs');
  });
});
