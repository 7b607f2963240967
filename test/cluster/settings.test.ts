import { expect } from 'chai';
import { plan } from '../../src/cluster/planner.js';
import { actionOf, idOf, ordersOf, threeVoters, waitOf, withJob, type Story } from './story.js';

/** Its etcd has not loaded the CAs that were signed again, and turns its daemon away. */
const stale = (story: Story, letters: string, notServingForMs = 10_000) =>
  [...letters].reduce(
    (each, letter) =>
      each.where(`etcd-${letter}`, (report) => {
        Object.assign(report, { probe: { serving: false }, notServingForMs });
        report.process.settingsStale = true;
      }),
    story,
  );

describe('members that run with earlier settings and do not serve', () => {
  it('are restarted one at a time where there is no quorum', () => {
    expect(ordersOf(plan(stale(threeVoters(), 'abc')))).to.eql(['restart → etcd-a']);
    const restarted = (forMs) =>
      stale(threeVoters(), 'abc').where('etcd-a', ({ process, host }) => {
        process.settingsStale = false;
        host.restartedForMs = forMs;
      });
    expect(waitOf(plan(restarted(1000)))).to.equal(
      'etcd on etcd-b and etcd-c runs with earlier settings or CAs, and restarts after etcd-a',
    );
    expect(ordersOf(plan(restarted(15_000)))).to.eql(['restart → etcd-b']);
  });

  it('are left alone through an election, a job or a pause', () => {
    expect(waitOf(plan(stale(threeVoters(), 'abc', 3000)))).to.include('no quorum');
    const adopted = stale(threeVoters(), 'abc').with(({ daemons }) =>
      daemons.forEach(({ report }) => (report.host.restartedForMs = 500)),
    );
    expect(waitOf(plan(adopted))).to.include('no quorum');
    const working = withJob(stale(threeVoters(), 'a').down('etcd-b'), 'etcd-a', { state: 'running' });
    expect(waitOf(plan(working))).to.include('no quorum');
    const paused = stale(threeVoters(), 'abc')
      .stored({ paused: { is: 'yes', value: true } })
      .recorded({ paused: true });
    expect(waitOf(plan(paused))).to.include('paused');
  });

  it('are left alone while the new settings stop another member', () => {
    const cutOff = stale(threeVoters(), 'bc').failing('etcd-a', 'bind: address already in use', 5);
    expect(waitOf(plan(cutOff))).to.include("fix the cause of etcd's error on etcd-a");
  });

  it('are restarted beside a quorum that they are part of, only if it lasts without them', () => {
    const servesAlone = (story: Story) => {
      story.daemons[0].report.probe.serving = true;
      return story;
    };
    expect(ordersOf(plan(servesAlone(stale(threeVoters(), 'bc'))))).to.eql(['restart → etcd-b']);
    expect(plan(servesAlone(stale(threeVoters(), 'b').down('etcd-c'))).kind).to.equal('wait');
  });
});

describe('a member with a new host in its peer URLs', () => {
  const moved = threeVoters().where('etcd-a', ({ urls }) => (urls.peer = ['https://other:2380']));

  it('restarts first, and is listed there only if another member reaches it', () => {
    const adopted = moved.where('etcd-a', ({ process }) => (process.settingsStale = true));
    expect(ordersOf(plan(adopted))).to.eql(['move-leader → etcd-a']);
    const [{ to, order }] = actionOf(plan(moved)).orders;
    expect([to, order.kind, order.onlyIfReached]).to.eql(['etcd-b', 'update-member', true]);
  });

  it('is tried there while another voter only restarts', () => {
    const [{ to, order }] = actionOf(plan(moved.down('etcd-b'))).orders;
    expect([to, order.kind, order.onlyIfReached]).to.eql(['etcd-c', 'update-member', true]);
  });

  it('is not listed there before its own restart, however long another voter is down', () => {
    const adopted = moved.where('etcd-a', ({ process }) => (process.settingsStale = true));
    expect(plan(adopted.down('etcd-c', { forMs: 60_000 })).kind).to.equal('wait');
  });

  it('is listed there untried while another voter stays down', () => {
    const [{ order }] = actionOf(plan(moved.down('etcd-c', { forMs: 10_000 }))).orders;
    expect([order.kind, order.onlyIfReached]).to.eql(['update-member', undefined]);
  });
});

describe('a member with a new peer port', () => {
  const peerUrls = ['https://etcd-a:2390'];
  const moving = threeVoters().where('etcd-a', (report) => (report.nextPeerUrls = peerUrls));

  it('is listed there once it listens there, by another member that can reach it', () => {
    const deaf = moving.where('etcd-a', ({ process }) => (process.settingsStale = true));
    expect(ordersOf(plan(deaf))).to.eql(['move-leader → etcd-a']);
    const [{ to, order }] = actionOf(plan(moving)).orders;
    expect(to).to.equal('etcd-b');
    expect(order).to.deep.include({
      kind: 'update-member',
      id: idOf('etcd-a'),
      peerUrls,
      onlyIfReached: true,
    });
    expect(plan(moving.down('etcd-c')).kind).to.equal('wait');
  });

  it('is not moved back before its daemon has seen the new list', () => {
    const listed = moving.with(({ etcdMembers }) => (etcdMembers[0].peerUrls = peerUrls));
    expect(waitOf(plan(listed))).to.include('has yet to see');
  });
});
