import { expect } from 'chai';
import { plan } from '../../src/cluster/planner.js';
import { actionOf, begunBy, idOf, ordersOf, voters, waitOf } from './story.js';

const MINUTE_MS = 60_000;
const short = (version?: string, count = 2) =>
  voters(count, { version }).spare('etcd-c').wants({ memberCount: 3 });
const begun = (version?: string, count?: number) => short(version, count).after(plan(short(version, count)));

describe('a join', () => {
  it('goes from the record to a learner to a voter', () => {
    expect(begunBy(plan(short())).joiner.name).to.equal('etcd-c');
    expect(actionOf(plan(begun())).orders[0].order).to.include({ kind: 'add-member', learner: true });
    expect(ordersOf(plan(begun().added('etcd-c')))).to.eql(['enter → etcd-c']);
    expect(ordersOf(plan(begun().member('etcd-c', { learner: true })))).to.eql(['promote-member → etcd-a']);
    const { record, operations } = actionOf(plan(begun().member('etcd-c')));
    expect(operations).to.eql({ join: undefined });
    expect(record.voters.at(-1)).to.eql({ name: 'etcd-c', diskId: 'disk-etcd-c' });
  });

  it('never lets the joiner found a cluster', () => {
    expect(actionOf(plan(begun().added('etcd-c'))).orders[0].order.membership.founding).to.equal(false);
  });

  it('has the etcd leader promote, which alone can while auth is on', () => {
    const cluster = Object.assign(begun(), { etcdLeader: 'etcd-b' }).member('etcd-c', { learner: true });
    expect(ordersOf(plan(cluster))).to.eql(['promote-member → etcd-b']);
  });

  it('promotes no learner that lags', () => {
    const cluster = begun().member('etcd-c', { learner: true }).behind('etcd-c', 5000);
    expect(waitOf(plan(cluster))).to.equal('etcd-c is 5000 entries behind');
  });

  it('does not begin while a voter is down', () => {
    const cluster = voters(3).spare('etcd-d').wants({ memberCount: 5 }).down('etcd-b');
    expect(waitOf(plan(cluster))).to.include('etcd-b');
  });

  it('adds a voter on 3.3, and starts it although that cost the quorum', () => {
    const verdict = plan(begun('3.3.15', 1));
    expect(actionOf(verdict).orders[0].order).to.include({ learner: false });
    expect(verdict.reason).to.include('writes stop until it has started');
    expect(ordersOf(plan(begun('3.3.15', 1).added('etcd-c', { learner: false })))).to.eql(['enter → etcd-c']);
  });

  it('adds the second member as a voter up to 3.4.3, which would never promote it', () => {
    const isLearner = (version, count) => actionOf(plan(begun(version, count))).orders[0].order.learner;
    expect([isLearner('3.4.3', 1), isLearner('3.4.3', 2), isLearner('3.4.4', 1)]).to.eql([false, true, true]);
  });

  it('prefers a spare in a zone that has no voter', () => {
    const zones = { 'etcd-a': 'x', 'etcd-b': 'y', 'etcd-c': 'y', 'etcd-d': 'z' };
    const cluster = short()
      .spare('etcd-d')
      .with(({ daemons }) => daemons.forEach(({ name, report }) => (report.host.zone = zones[name])));
    expect(begunBy(plan(cluster)).joiner.name).to.equal('etcd-d');
  });

  it('says which binary the spare lacks, or that there is no spare', () => {
    expect(waitOf(plan(short().binaries([], 'etcd-c')))).to.include('etcd-c lacks etcd 3.5.16');
    expect(waitOf(plan(short().down('etcd-c')))).to.include('no daemon with a blank disk answers');
  });

  it('gives way at once to the removal of a voter that has lost its data, and is not held against the joiner', () => {
    const growing = voters(3).spare('etcd-d').wants({ memberCount: 5 });
    const stuck = growing.after(plan(growing)).member('etcd-d', { learner: true }).wiped('etcd-b');
    expect(actionOf(plan(stuck)).orders[0].order).to.include({ kind: 'remove-member', id: idOf('etcd-d') });
    const dropped = stuck.unlisted('etcd-d').where('etcd-d', ({ process }) => (process.removed = true));
    const free = dropped.after(plan(dropped));
    expect(free.record).to.deep.include({ operations: [], failedJoins: [] });
    expect(actionOf(plan(free)).orders[0].order).to.include({ kind: 'remove-member', id: idOf('etcd-b') });
  });

  describe('that fails', () => {
    const learning = begun().member('etcd-c', { learner: true });
    const crashing = learning.failing('etcd-c', 'bad flag', 4);
    const dropped = { kind: 'remove-member', id: idOf('etcd-c') };

    it('drops a learner that keeps exiting, was wiped, or is silent past the deadline', () => {
      const late = learning.down('etcd-c').later(3 * MINUTE_MS);
      for (const cluster of [crashing, learning.wiped('etcd-c'), late])
        expect(actionOf(plan(cluster)).orders[0].order).to.include(dropped);
      expect(waitOf(plan(learning.down('etcd-c')))).to.include('etcd-c is joining');
    });

    it('rests that daemon until it restarts, for five seconds at first and never over a minute', () => {
      const gone = crashing.unlisted('etcd-c');
      const resting = gone.after(plan(gone)).spare('etcd-c');
      expect(waitOf(plan(resting))).to.include('etcd-c could not join: etcd fails: bad flag');
      const restarted = resting.where('etcd-c', (report) => (report.incarnation = 'next'));
      const often = resting.recorded({ failedJoins: [{ ...resting.record.failedJoins[0], times: 30 }] });
      expect(waitOf(plan(often.later(MINUTE_MS - 1)))).to.include('could not join');
      for (const cluster of [restarted, resting.later(5000), often.later(MINUTE_MS)])
        expect(begunBy(plan(cluster)).kind).to.equal('join');
    });
  });
});
