import { expect } from 'chai';
import { proposeCancel } from '../../../src/cluster/operations/table.js';
import { plan } from '../../../src/cluster/planner.js';
import { voterNames } from '../../../src/cluster/record.js';
import { proposeReplacement } from '../../../src/cluster/operations/replace/steps.js';
import { proposeResize } from '../../../src/cluster/operations/resize/steps.js';
import { voters, waitOf, type Story } from '../story.js';
import { accept, play, ready } from './play.js';

const of = (count: number) => ready(voters(count));
const GONE = { forMs: 60_000 };
const inZones = (story: Story, zones: string) =>
  story.with(({ daemons }) => daemons.forEach(({ report }, index) => (report.host.zone = zones[index])));
const removalsOf = (steps: string[]) => steps.flatMap((step) => /^removing (\S+):/.exec(step)?.[1] ?? []);

describe('a resize', () => {
  it('removes the dead first, and frees each seat before the next removal', () => {
    const { story, steps } = play(of(5).down('etcd-b', GONE).down('etcd-c', GONE).wants({ memberCount: 1 }));
    expect(removalsOf(steps)).to.deep.equal(['etcd-c', 'etcd-b', 'etcd-e', 'etcd-d']);
    expect(steps.join('\n')).to.match(
      /backup-1\nremoving etcd-c.*\netcd-c is no longer a voter\nremoving etcd-b/,
    );
    expect(voterNames(story.record)).to.deep.equal(['etcd-a']);
    expect(plan(story).kind).to.equal('pass');
  });

  it('does not take a member that is restarting for a dead one', () => {
    const { story, steps } = play(of(5).down('etcd-b').wants({ memberCount: 3 }));
    expect(removalsOf(steps)).to.deep.equal([]);
    expect(waitOf(plan(story))).to.include('etcd-b');
  });

  it('removes no living member while another lags', () => {
    const { story } = play(of(3).behind('etcd-b', 5000).wants({ memberCount: 1 }));
    expect(waitOf(plan(story))).to.include('etcd-b must catch up');
  });

  it('keeps a member in each zone, and has the etcd leader hand over to one that stays', () => {
    const start = inZones(of(5), 'xxxyz').with((story) => (story.etcdLeader = 'etcd-c'));
    const proposal = proposeResize(start, 3);
    const { steps } = play(accept(start, proposal));
    expect(proposal.steps.join()).to.match(/remove etcd-c.*remove etcd-b/);
    expect(removalsOf(steps)).to.deep.equal(['etcd-c', 'etcd-b']);
    expect(steps).to.include("moving etcd's leadership from etcd-c to etcd-a");
  });

  it('grows into the emptiest zones, and warns where one zone would hold the quorum', () => {
    const start = of(1).spare('etcd-b').spare('etcd-c').spare('etcd-d');
    const spread = inZones(start, 'xxyz');
    expect(proposeResize(spread, 3)).to.deep.include({ warnings: [] });
    expect(proposeResize(spread, 3).steps.join()).to.match(/add etcd-c.*add etcd-d/);
    expect(proposeResize(inZones(start, 'xxxy'), 3).warnings.join()).to.include('most voters will be in x');
    expect(play(accept(start, proposeResize(start, 3))).steps.at(-1)).to.include('the cluster has 3 voters');
  });

  it('withdraws a size that the cluster never reached', () => {
    expect(proposeResize(of(3).wants({ memberCount: 5 }), 3).summary).to.equal('stay at 3 voters');
  });

  it('is refused for an even size, without enough hosts, without quorum and during a pause', () => {
    expect(() => proposeResize(of(3), 4)).to.throw('1, 3, 5 or 7');
    expect(() => proposeResize(of(1).spare('etcd-b'), 3)).to.throw('only 2 of 3 voters');
    expect(() => proposeResize(of(3).down('etcd-b').down('etcd-c'), 1)).to.throw('no quorum');
    expect(() => proposeResize(of(3).stored({ paused: { is: 'yes', value: true } }), 1)).to.throw('paused');
  });

  it('fails once every host that could join has failed', () => {
    const start = of(1).spare('etcd-b').spare('etcd-c');
    const joining = play(accept(start, proposeResize(start, 3)), /^starting etcd .* on etcd-c/).story;
    const { lastOutcome } = play(joining.failing('etcd-c', 'bad flag', 4)).story;
    expect(lastOutcome.result).to.equal('failed');
    expect(lastOutcome.message).to.include('etcd-c could not join').and.include('bad flag');
  });

  it('that is cancelled goes back to the old size', () => {
    const half = play(accept(of(5), proposeResize(of(5), 3)), /^removing/).story;
    const { story } = play(accept(half, proposeCancel(half)));
    expect(story.lastOutcome.result).to.equal('cancelled');
    expect(voterNames(story.record)).to.have.length(5);
  });
});

describe('a replacement', () => {
  const replacing = (story: Story, name: string) => accept(story, proposeReplacement(story, name));

  it('removes a living member, sets its data aside and lets it join again', () => {
    const { steps } = play(replacing(of(3).spare('etcd-d'), 'etcd-a'), /^adding/);
    expect(steps.slice(2)).to.deep.equal([
      "moving etcd's leadership from etcd-a to etcd-b",
      'removing etcd-a: an operator asked for its replacement',
      'etcd-a is no longer a member; setting its data aside',
      'etcd-a will join: the cluster has 2 of 3 voters',
      'adding etcd-a as a learner',
    ]);
  });

  it("gives a dead member's place to a spare at once", () => {
    const { steps } = play(replacing(of(3).spare('etcd-d').down('etcd-b'), 'etcd-b'));
    expect(steps.at(-1)).to.equal('etcd-b has been replaced; the voters are etcd-a, etcd-c and etcd-d');
  });

  it('is refused where it would cost the data or the quorum, or nobody could take the place', () => {
    expect(() => proposeReplacement(of(1), 'etcd-a')).to.throw('the only copy');
    expect(() => proposeReplacement(of(3).down('etcd-c'), 'etcd-b')).to.throw('no other voter may stop');
    expect(() => proposeReplacement(of(3).down('etcd-c'), 'etcd-c')).to.throw(
      'no daemon could take the place',
    );
    expect(() => proposeReplacement(of(3).binaries([], 'etcd-c'), 'etcd-c')).to.throw('could not join again');
    expect(() => proposeReplacement(of(3), 'etcd-x')).to.throw('no voter called etcd-x');
  });

  it('waits if another member goes down first', () => {
    const { story, steps } = play(replacing(of(3), 'etcd-b').down('etcd-c'));
    expect(removalsOf(steps)).to.deep.equal([]);
    expect(waitOf(plan(story))).to.include('no other voter may stop');
  });

  it('can be cancelled until the member is removed', () => {
    const begun = replacing(of(3), 'etcd-b');
    expect(play(accept(begun, proposeCancel(begun))).steps).to.deep.equal([]);
    expect(() => proposeCancel(play(begun, /^removing/).story)).to.throw('may already have been removed');
  });

  it('fails where the place stays empty', () => {
    const { story } = play(play(replacing(of(3), 'etcd-b'), /^removing/).story.down('etcd-b'));
    expect(story.lastOutcome).to.equal(undefined);
    expect(play(story.later(120_000)).story.lastOutcome.result).to.equal('failed');
  });
});
