import { expect } from 'chai';
import { no } from '../../src/cluster/known.js';
import { end } from '../../src/cluster/operations/actions.js';
import { plan } from '../../src/cluster/planner.js';
import { statusOf } from '../../src/cluster/status.js';
import { blankHosts, threeVoters, voters, type Story } from './story.js';

const status = (cluster: Story) => statusOf(cluster, plan(cluster), 'etcd-a');
const leaderless = (cluster: Story) => cluster.with((story) => (story.leader = undefined));

describe('the status', () => {
  it('of a healthy cluster waits for nothing', () => {
    const { members, ...rest } = status(threeVoters().spare('etcd-d'));
    expect(rest).to.include({ health: 'healthy', summary: '3 voters serving', waitingFor: '' });
    expect(members.map(({ role }) => role)).to.eql(['voter', 'voter', 'voter', 'none']);
    expect(members.filter(({ etcdLeader }) => etcdLeader)).to.have.length(1);
  });

  it("leaves an operation's last sentence to its outcome", () => {
    const cluster = threeVoters();
    const verdict = end(
      cluster,
      { id: 'op', kind: 'restore', startedMs: 0 },
      { result: 'done', message: 'it is over' },
    );
    expect(statusOf(cluster, verdict, 'etcd-a').waitingFor).to.equal('recording the outcome');
  });

  it("is degraded with a voter out, and shows its etcd's error", () => {
    const { health, members } = status(threeVoters().failing('etcd-c', 'no space left'));
    expect(health).to.equal('degraded');
    expect(members[2]).to.include({ role: 'voter', healthy: false, state: 'etcd fails: no space left' });
  });

  it('offers a blank disk only where the other voters are a quorum', () => {
    expect(status(threeVoters().down('etcd-c')).advice.join()).to.include('a blank one');
    // Two daemons are silent while their etcds run, so the first still serves.
    const daemonsOnly = threeVoters();
    for (const daemon of daemonsOnly.daemons.slice(1)) daemon.report = undefined;
    const { summary, advice } = status(daemonsOnly);
    expect(summary).to.equal('etcd has a quorum, but only 1 of 3 voters can be seen to serve');
    expect(advice.join()).to.include('empty no disk').and.not.include('blank');
  });

  it('asks nothing of the operator for a voter that is busy, and names the way out for one that fails', () => {
    expect(status(threeVoters().where('etcd-b', (report) => (report.busy = true))).advice).to.be.empty;
    expect(status(threeVoters().failing('etcd-b')).advice.join()).to.include('member replace etcd-b');
  });

  it('tells too few voters from voters that are down', () => {
    expect(status(threeVoters().down('etcd-c')).summary).to.equal('2 of 3 voters serving');
    expect(status(voters(1).wants({ memberCount: 3 })).summary).to.equal(
      '1 voter serving, and the spec wants 3',
    );
  });

  it('lets a voter stop only while all the others are healthy and caught up', () => {
    const canStop = (cluster: Story) => status(cluster).members.map((member) => member.canStop);
    expect(canStop(threeVoters())).to.eql([true, true, true]);
    expect(canStop(threeVoters().down('etcd-c'))).to.eql([false, false, true]);
    expect(canStop(threeVoters().behind('etcd-c', 5000))).to.eql([false, false, true]);
    expect(canStop(voters(2))).to.eql([false, false]);
  });

  it('is unavailable without a quorum, and says whom an election lacks', () => {
    const lone = status(leaderless(threeVoters().down('etcd-b').down('etcd-c')));
    expect(lone).to.include({ health: 'unavailable', leader: '' });
    expect(lone.advice[0]).to.include('etcd-b and etcd-c');
  });

  it('tells a cluster that was never formed from one that is down', () => {
    expect(status(blankHosts().down('etcd-c')).summary).to.equal('there is no cluster yet');
  });

  it('shows a store that is away as unreachable, never as empty', () => {
    const { health, store, spec } = status(threeVoters().storeDown());
    expect(health).to.equal('degraded');
    expect(store).to.include({ reachable: false, error: 'timed out' });
    expect(spec.memberCount).to.equal(3);
  });

  it('names a missing spec', () => {
    expect(status(threeVoters().stored({ spec: no })).summary).to.include('control/etcd-cluster-spec');
  });

  it('warns of an even size', () => {
    expect(status(voters(4)).warnings.join()).to.include('4 members survive no more failures than 3');
  });
});
