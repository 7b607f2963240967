import { expect } from 'chai';
import { plan } from '../../src/cluster/planner.js';
import { pass } from '../../src/cluster/verdict.js';
import {
  actionOf,
  begunBy,
  idOf,
  ordersOf,
  threeVoters,
  urlsOf,
  voters,
  waitOf,
  type Story,
} from './story.js';

const PAST_GRACE = { forMs: 31 * 60_000 };
const orderOf = (cluster: Story) => actionOf(plan(cluster)).orders[0].order;
const removal = (name: string) => ({ kind: 'remove-member', id: idOf(name) });

describe('repair', () => {
  it('leaves a healthy cluster alone, with or without a spare', () => {
    expect(plan(threeVoters())).to.equal(pass);
    expect(plan(threeVoters().spare('etcd-d'))).to.equal(pass);
  });

  it('removes a voter that answers with a blank disk, and then lets it join', () => {
    const wiped = threeVoters().wiped('etcd-b');
    expect(orderOf(wiped)).to.include(removal('etcd-b'));
    expect(begunBy(plan(wiped.unlisted('etcd-b'))).joiner.diskId).to.equal('new-disk-etcd-b');
  });

  it('removes a voter whose volume is a copy', () => {
    const cloned = threeVoters()
      .failing('etcd-b')
      .where('etcd-b', ({ disk }) => Object.assign(disk, { cloned: true }));
    expect(orderOf(cloned)).to.include(removal('etcd-b'));
  });

  it('takes neither silence nor an unreadable disk for a loss', () => {
    const unreadable = threeVoters()
      .failing('etcd-b')
      .where('etcd-b', (report) => (report.disk = { holds: 'unknown', reason: 'I/O error' }));
    expect(waitOf(plan(unreadable))).to.include('etcd-b: I/O error');
    expect(waitOf(plan(threeVoters().down('etcd-b').spare('etcd-d')))).to.include('bring etcd-b back');
  });

  it('gives up on a silent voter only after the grace, and only with a spare', () => {
    const missed = threeVoters().down('etcd-b', PAST_GRACE);
    expect(waitOf(plan(missed))).to.include('start a spare');
    expect(orderOf(missed.spare('etcd-d'))).to.include(removal('etcd-b'));
  });

  it('removes one dead voter at a time', () => {
    expect(ordersOf(plan(voters(5).wiped('etcd-d').wiped('etcd-e')))).to.eql(['remove-member → etcd-a']);
  });

  it('says so when every member has moved and none can find another', () => {
    const lost = ['etcd-a', 'etcd-b', 'etcd-c'].reduce(
      (story, name) =>
        story.where(name, (report) => Object.assign(report, { moved: true, probe: { serving: false } })),
      threeVoters(),
    );
    expect(waitOf(plan(lost))).to.match(/old addresses[^]*recover/);
    expect(waitOf(plan(lost.where('etcd-a', (report) => (report.moved = false))))).to.include('peer port');
  });

  it('waits for a lone member that is still opening its data, and blames no network', () => {
    const verdict = plan(voters(1).where('etcd-a', (report) => (report.probe = { serving: false })));
    expect(waitOf(verdict)).to.include('does not answer yet').and.not.include('peer port');
  });

  it('only explains when there is no quorum', () => {
    expect(waitOf(plan(threeVoters().wiped('etcd-b').wiped('etcd-c')))).to.match(/quorum is lost[^]*recover/);
    expect(waitOf(plan(threeVoters().wiped('etcd-b').down('etcd-c')))).to.include('bring etcd-c back');
    expect(waitOf(plan(voters(1).wiped('etcd-a')))).to.include('restore latest');
  });

  it('offers a restore, and no recover, for a lone member whose etcd fails', () => {
    const advice = waitOf(plan(voters(1).failing('etcd-a', 'panic: page 13 self identifies as 0')));
    expect(advice).to.match(/page 13[^]*restore latest/);
    expect(advice).not.to.include('recover');
  });

  it('follows a voter to its new address', () => {
    const moved = threeVoters().where('etcd-c', (report) => (report.urls = urlsOf('10.0.0.9')));
    expect(orderOf(moved)).to.deep.include({ kind: 'update-member', peerUrls: ['https://10.0.0.9:2380'] });
  });

  it('removes a learner that no join accounts for', () => {
    expect(orderOf(threeVoters().added('etcd-d'))).to.include(removal('etcd-d'));
  });

  it('frees the seat of a removed member, and then sets its data aside', () => {
    const removed = threeVoters().wants({ memberCount: 2 }).unlisted('etcd-c');
    expect(actionOf(plan(removed)).record.voters).to.have.length(2);
    expect(ordersOf(plan(removed.after(plan(removed))))).to.eql(['leave → etcd-c']);
  });
});
