import { expect } from 'chai';
import { unknown, yes } from '../../src/cluster/known.js';
import { plan } from '../../src/cluster/planner.js';
import { statusOf } from '../../src/cluster/status.js';
import { pass } from '../../src/cluster/verdict.js';
import { actionOf, begunBy, NOW_MS, ordersOf, threeVoters, TOKEN, waitOf, type Story } from './story.js';

const HANDOVER_MS = NOW_MS - 1000;

const handedBack = (story: Story, ...gone: string[]) =>
  story.where('etcd-a', ({ host }) => (host.handover = { atMs: HANDOVER_MS, gone }));

function queued(story: Story, atMs: number): Story {
  const command = {
    key: 'key',
    timestampNs: BigInt(atMs) * 1_000_000n,
    backup: 'old',
    spec: story.record.spec,
  };
  return story.stored({ commands: yes({ commands: [command], unreadable: [] }) });
}

describe("while another manager's daemons are present", () => {
  const outside = { leader: 'etcd-b', backupDaemon: 'etcd-a', reason: 'they lead', advice: ['replace them'] };
  const held = (story: Story) => story.with((each) => Object.assign(each, { outside, leader: undefined }));

  it('repairs, restores, upgrades and resizes wait, and say why', () => {
    const cluster = threeVoters();
    const wishes = [
      cluster.wiped('etcd-c'),
      queued(cluster, NOW_MS),
      cluster.wants({ etcdVersion: '3.5.30' }),
      cluster.wants({ memberCount: 1 }),
    ];
    for (const story of wishes) expect(waitOf(plan(held(story)))).to.equal('they lead\nreplace them');
  });

  it('the status is healthy, and names their leader', () => {
    const cluster = held(threeVoters().unrecorded());
    expect(statusOf(cluster, plan(cluster), 'etcd-a')).to.include({
      health: 'healthy',
      leader: 'etcd-b',
      waitingFor: 'they lead',
    });
  });
});

describe('a cluster that another manager hands back', () => {
  it('gets the voters that etcd lists, in one step and once', () => {
    const cluster = handedBack(
      threeVoters()
        .unlisted('etcd-b')
        .unlisted('etcd-c')
        .down('etcd-b')
        .down('etcd-c')
        .wants({ memberCount: 1 }),
    );
    const verdict = plan(cluster);
    expect(actionOf(verdict).record.voters).to.eql([{ name: 'etcd-a', diskId: 'disk-etcd-a' }]);
    expect(plan(cluster.after(verdict))).to.equal(pass);
  });

  it('never runs a restore that was queued meanwhile', () => {
    const cluster = queued(handedBack(threeVoters()), NOW_MS);
    expect(plan(cluster.after(plan(cluster)))).to.equal(pass);
    expect(waitOf(plan(cluster.stored({ commands: unknown('timed out') })))).to.contain('timed out');
  });

  it('without a quorum, runs only a restore that was queued afterwards', () => {
    const broken = handedBack(threeVoters().wiped('etcd-b').wiped('etcd-c'));
    const old = queued(broken, HANDOVER_MS - 1);
    expect(waitOf(plan(old.after(plan(old))))).to.contain('quorum');
    expect(begunBy(plan(queued(broken, NOW_MS))).kind).to.equal('restore');
  });

  it('is taken over after a restore that one member slept through', () => {
    const split = threeVoters()
      .recorded({ token: 'before' })
      .where('etcd-c', ({ disk }) => Object.assign(disk, { token: 'before' }))
      .failing('etcd-c');
    expect(waitOf(plan(split))).to.contain('quorum');
    expect(actionOf(plan(handedBack(split))).record).to.include({ token: TOKEN, epoch: 2 });
  });

  it('stays closed where the other manager emptied it for a restore that it did not finish', () => {
    const closed = threeVoters().with(({ daemons }) =>
      daemons.forEach(({ report }) => (report.disk.quarantined = true)),
    );
    const midway = queued(closed, HANDOVER_MS).unrecorded();
    const adopted = midway.after(plan(midway));
    expect(waitOf(plan(adopted))).to.contain('may be empty');
    expect(ordersOf(plan(adopted.stored({ commands: closed.store.commands })))).to.eql([
      'admit-clients → etcd-a',
    ]);
  });

  it('is taken over without a host that the operator has given up', () => {
    const cluster = threeVoters().unrecorded().down('etcd-c');
    expect(waitOf(plan(handedBack(cluster)))).to.contain("every voter's daemon");
    expect(actionOf(plan(handedBack(cluster, 'etcd-c'))).record.voters).to.have.length(3);
  });
});
