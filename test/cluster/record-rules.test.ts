import { expect } from 'chai';
import { no, yes } from '../../src/cluster/known.js';
import { plan } from '../../src/cluster/planner.js';
import { pass } from '../../src/cluster/verdict.js';
import { actionOf, threeVoters, TOKEN, waitOf } from './story.js';

describe('the record', () => {
  const healthy = threeVoters();
  const needsRepair = healthy.wiped('etcd-c');
  const storing = (change: object) => ({
    record: yes({ record: { ...healthy.record, ...change }, version: 'v' }),
  });

  it('holds every change while the store is away', () => {
    expect(waitOf(plan(needsRepair.storeDown()))).to.include('timed out');
  });

  it("gets a new leader's term before anything else is done", () => {
    const verdict = plan(needsRepair.with((story) => (story.leader = { name: 'etcd-b', term: 2 })));
    expect(actionOf(verdict).orders).to.equal(undefined);
    expect(verdict.reason).to.equal('etcd-b leads in term 2');
  });

  it('is written again when the store has lost it or has an older one', () => {
    expect(plan(healthy.stored({ record: no }).down('etcd-c')).reason).to.include('writing the record again');
    expect(plan(healthy.stored(storing({ serial: 3 }))).reason).to.include('writing the record again');
  });

  it('is not written again while a silent voter may hold a newer copy', () => {
    const cluster = healthy.wiped('etcd-b').down('etcd-c').stored({ record: no });
    expect(waitOf(plan(cluster))).to.include('etcd-c may hold a newer copy');
  });

  it('of another cluster is never overwritten', () => {
    for (const foreign of [{ clusterUid: 'other' }, { clusterName: 'etcd-events' }])
      expect(waitOf(plan(healthy.stored(storing(foreign))))).to.include('another cluster');
  });

  it('names the disks whose data it does not know', () => {
    const voters = ['etcd-a', 'etcd-b'].map((name) => ({ name, diskId: 'new' }));
    const verdict = plan(healthy.stored(storing({ token: 'restored', voters })));
    expect(waitOf(verdict)).to.include('another cluster');
    expect(JSON.stringify(verdict)).to.include('if the data on etcd-a and etcd-b is from before a restore');
  });

  it('brings back the marker', () => {
    expect(actionOf(plan(healthy.stored({ marker: no }))).store).to.eql([{ kind: 'write-marker' }]);
  });

  it('brings back the spec before the marker, where only the record has returned', () => {
    expect(actionOf(plan(healthy.stored({ marker: no, spec: no }))).store).to.eql([
      { kind: 'write-spec', spec: healthy.record.spec },
      { kind: 'write-marker' },
    ]);
  });

  it('brings back a pause whose object is gone, and ends one only when it is resumed', () => {
    const paused = healthy.recorded({ paused: true });
    expect(actionOf(plan(paused.stored({ paused: no })))).to.eql({
      store: [{ kind: 'write-pause', paused: true }],
    });
    expect(actionOf(plan(paused.stored({ paused: yes(false) }))).record).to.eql({ paused: false });
  });

  it('notes a new spec, and stands in for one that is missing or unusable', () => {
    const spec = { memberCount: 5, etcdVersion: '3.5.16' };
    expect(actionOf(plan(healthy.stored({ spec: yes(spec) }))).record).to.eql({ spec });
    expect(plan(healthy.stored({ spec: no }))).to.equal(pass);
    expect(plan(healthy.stored({ spec: yes({ ...spec, memberCount: 0 }) }))).to.equal(pass);
  });

  it('notes a pause, which holds repair', () => {
    const paused = needsRepair.stored({ paused: yes(true) });
    expect(actionOf(plan(paused)).record).to.eql({ paused: true });
    expect(waitOf(plan(paused.after(plan(paused))))).to.include('resume');
  });
});

describe('a cluster that no record describes', () => {
  const running = threeVoters().unrecorded();

  it('is taken over as it is', () => {
    const { record, orders } = actionOf(plan(running));
    expect(orders).to.equal(undefined);
    expect(record).to.deep.include({ token: TOKEN, voters: threeVoters().record.voters });
  });

  it('gives its own size and version where there is no spec', () => {
    expect(actionOf(plan(running.stored({ spec: no }))).record.spec).to.eql(threeVoters().record.spec);
  });

  it("waits for every voter's daemon", () => {
    expect(waitOf(plan(running.down('etcd-c')))).to.include("every voter's daemon");
  });

  it('starts a new epoch where another manager restored it', () => {
    const { record } = actionOf(plan(threeVoters().recorded({ token: 'before' })));
    expect(record).to.deep.include({ token: TOKEN, epoch: 2, clusterUid: 'uid', retiredTokens: [] });
  });

  it('is not taken over where its epoch was retired', () => {
    waitOf(plan(threeVoters().recorded({ token: 'next', retiredTokens: [TOKEN] })));
  });

  it('is left alone where two clusters serve', () => {
    const split = running.where('etcd-c', ({ disk }) => Object.assign(disk, { token: 'other' }));
    expect(waitOf(plan(split))).to.include('2 different clusters');
  });
});
