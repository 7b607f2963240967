import { expect } from 'chai';
import { no, unknown, yes } from '../../src/cluster/known.js';
import { proposeCancel } from '../../src/cluster/operations/table.js';
import { STILL_WATCHING } from '../../src/cluster/ownership.js';
import { plan, weigh } from '../../src/cluster/planner.js';
import { proposeRecover, proposeRestore } from '../../src/cluster/operations/restore/request.js';
import { proposeReclaim } from '../../src/cluster/store-dispute.js';
import { proposeDefrag } from '../../src/cluster/operations/defrag/request.js';
import { fingerprintOf, requireConfirmed } from '../../src/api/plan-fingerprint.js';
import { NOW_MS, TOKEN } from './story-reports.js';
import { act } from '../../src/cluster/verdict.js';
import { actionOf, begunBy, step, threeVoters, voters, waitOf, type Story } from './story.js';

const ALL = ['etcd-a', 'etcd-b', 'etcd-c'];
const hosts = ALL.map((name) => ({ name, diskId: `disk-${name}`, endpoint: `${name}:3996`, clientUrl: '' }));
const healthy = threeVoters().recorded({ hosts });
const moved = (story: Story, name: string) =>
  story.where(name, ({ host }) => (host.endpoint = `new-${name}:3996`));
const strangers = ALL.reduce((story, name) => moved(story.wiped(name), name), healthy);
const living = (story: Story, provenMs = NOW_MS) => story.with((it) => (it.life = yes({ provenMs })));
const watching = (story: Story) => story.with((it) => (it.life = unknown('too early')));
const storing = (change, unsigned = true) => ({
  record: yes({ record: { ...healthy.record, ...change }, version: 'v2', unsigned }),
});

const PLAN = {
  base: 'b',
  fallbacks: ['a'],
  revision: 9n,
  timeMs: 0,
  exact: false,
  notes: [],
  lineage: { clusterUid: 'uid', epoch: 1, token: TOKEN },
};
const restore = (cluster, change = {}, lost = []) =>
  proposeRestore(cluster, { source: { plan: { ...PLAN, ...change }, label: 'it', isLatest: true }, lost });
const ask = (story: Story, decide = restore) => weigh(story, decide, { dryRun: true, askedMs: NOW_MS });

describe('hosts that the record does not know', () => {
  it('write nothing unasked, whether or not its cluster lives', () => {
    expect(waitOf(plan(living(strangers)))).to.include('belongs to a living cluster, on etcd-a:3996');
    expect(waitOf(plan(watching(strangers)))).to.include('watching');
    expect(waitOf(plan(strangers.with((it) => (it.leader.term = 7))))).to.include('restore latest');
  });

  it('are refused a restore by a proof of life from after the request, and by no earlier one', () => {
    expect(() => ask(living(strangers)))
      .to.throw('living cluster')
      .with.property('code', 'refused');
    expect(() => ask(living(strangers, NOW_MS - 1)))
      .to.throw()
      .with.property('cause', STILL_WATCHING);
    expect(ask(strangers).summary).to.equal('restore it');
  });

  it('include copies of its disks at other addresses', () => {
    const copies = ALL.reduce(moved, healthy);
    expect(waitOf(plan(living(copies)))).to.include('living cluster');
    expect(plan(copies).reason).to.include('noting the address');
  });
});

it("a restore's plan warns of data that another cluster wrote", () => {
  const theirs = { lineage: { ...PLAN.lineage, clusterUid: 'staging' } };
  expect(restore(healthy, theirs).warnings[0]).to.include('another cluster (id staging)');
  expect(restore(healthy).warnings.join()).not.to.include('another cluster');
});

it('a host that is cut off cannot declare a living quorum lost', () => {
  const alone = living(healthy.down('etcd-b').down('etcd-c'));
  expect(() => ask(alone, (cluster) => restore(cluster, {}, ['etcd-b', 'etcd-c']))).to.throw(
    'living cluster',
  );
});

describe('a record in the store that no daemon signed', () => {
  it('is overwritten by the hosts that have a quorum, and by no others', () => {
    const edited = storing({ serial: 11 });
    expect(plan(healthy.stored(edited)).reason).to.include('no daemon of this cluster wrote');
    expect(waitOf(plan(healthy.wiped('etcd-b').wiped('etcd-c').stored(edited)))).to.include(
      'cannot write it again without a quorum',
    );
  });

  it('with a later epoch holds every write, until an operator reclaims the store', () => {
    const disputed = healthy.stored(storing({ epoch: 5, token: 'theirs' }));
    expect(waitOf(plan(disputed))).to.include('reclaim-store');
    expect(() => ask(disputed)).to.throw('shows epoch 5');
    expect(proposeReclaim(disputed).action.record).to.include({ epoch: 6 });
    expect(proposeReclaim(healthy).action).to.equal(undefined);
  });

  it('is reclaimed despite the heartbeat of a member that never saw the other record, once that is gone', () => {
    const noted = (story: Story, name: string) =>
      story.where(name, (report) => Object.assign(report, { overtakenBy: 5, record: healthy.record }));
    const emptied = living(healthy.stored({ record: no }));
    expect(ask(noted(emptied, 'etcd-a'), proposeReclaim).summary).to.include('reclaim the store');
    expect(() => ask(ALL.reduce(noted, emptied), proposeReclaim)).to.throw('belongs to a living cluster');
  });

  it('is written again if it was put back to before a restore onto new disks', () => {
    const voters = healthy.record.voters.map(({ name }) => ({ name, diskId: 'earlier' }));
    const restored = healthy.recorded({ epoch: 2, retiredTokens: ['earlier'] });
    const putBack = restored.stored(storing({ token: 'earlier', voters }, false));
    expect(plan(putBack).reason).to.include('the store has an outdated record');
    const theirs = restored.stored(storing({ token: 'theirs', voters }, false));
    expect(waitOf(plan(theirs))).to.include('the record of another cluster');
  });

  it('is not reclaimed from a cluster that still writes its heartbeat', () => {
    for (const theirs of [{ epoch: 5, token: 'theirs' }, { clusterUid: 'theirs' }]) {
      const disputed = healthy
        .stored(storing(theirs))
        .where('etcd-a', (report) => (report.record = healthy.record));
      expect(() => ask(living(disputed), proposeReclaim))
        .to.throw('belongs to a living cluster')
        .with.property('code', 'refused');
      expect(() => ask(watching(disputed), proposeReclaim))
        .to.throw()
        .with.property('cause', STILL_WATCHING);
      expect(ask(disputed, proposeReclaim).summary).to.include('reclaim the store');
    }
  });
});

it('a store that went back gets the spec and the pause of the record, not the other way round', () => {
  const spec = { memberCount: 1, etcdVersion: '3.4.23' };
  const story = healthy
    .recorded({ paused: true })
    .stored({ ...storing({ serial: 3, spec }, false), spec: yes(spec) });
  expect(actionOf(plan(story)).store).to.eql([
    { kind: 'write-spec', spec: healthy.record.spec },
    { kind: 'write-pause', paused: true },
  ]);
});

describe('a queued restore outside the pod of kOps', () => {
  const signed = { by: 'admin', clusterUid: 'uid', epoch: 1, sha256: 'sum' };
  const queued = (story: Story, signature = undefined) => {
    const command = { key: 'k', timestampNs: 1n, backup: 'b', spec: healthy.record.spec, signed: signature };
    return story
      .with((it) => (it.trustsStore = false))
      .stored({ commands: yes({ commands: [command], unreadable: [] }) });
  };

  it('runs if it is signed for this very epoch, and only on the bytes that were signed for', () => {
    expect(begunBy(plan(queued(healthy, signed)))).to.nested.include({
      'source.plan.sha256': 'sum',
    });
    for (const other of [{ epoch: 0 }, { clusterUid: 'other' }])
      expect(plan(queued(healthy, { ...signed, ...other })).kind).to.equal('pass');
  });

  it('runs unsigned only where every disk is blank, and not if it was seen while they had data', () => {
    expect(begunBy(plan(queued(strangers))).kind).to.equal('restore');
    expect(waitOf(plan(living(queued(strangers))))).to.include('living cluster');
    const { unsignedCommands } = step(queued(healthy)).record;
    const lost = queued(strangers).with(({ record }) => (record.unsignedCommands = unsignedCommands));
    expect(waitOf(plan(lost))).to.include('quorum is lost');
  });
});

describe('a recover', () => {
  const last = { atMs: 0, revision: 1n, result: 'differ', members: [{ name: 'etcd-a', id: 1n }], times: 2 };
  const broken = healthy.recorded({ hashes: { epoch: 1, last } } as never).wiped('etcd-c');

  it('passes over a member whose data is known to be wrong', () => {
    const { summary, warnings } = proposeRecover(broken.failing('etcd-a'), { lost: [] });
    expect(summary).to.equal('recover the cluster from etcd-b');
    expect(warnings.join()).to.include('etcd-a is passed over');
  });

  it('takes it only by name where it is all that is left, and says what is wrong', () => {
    const alone = broken.wiped('etcd-b');
    expect(() => proposeRecover(alone, { lost: [] })).to.throw('no member that answers has sound data');
    expect(proposeRecover(alone, { lost: [], from: 'etcd-a' }).warnings.join()).to.include(
      'although its data differed',
    );
  });
});

describe("a plan's fingerprint", () => {
  const confirm =
    (seen, now, story = healthy) =>
    () =>
      requireConfirmed(fingerprintOf(healthy, seen), fingerprintOf(story, now), now);

  it('lets latest move on, and never back', () => {
    expect(confirm(restore(healthy), restore(healthy, { revision: 10n, base: 'c' }))).not.to.throw();
    expect(confirm(restore(healthy), restore(healthy, { revision: 8n }))).to.throw('no longer the one');
  });

  it('changes with the members, and with the operation that a cancel would end', () => {
    const defrag = proposeDefrag(healthy, { compact: false });
    expect(confirm(defrag, defrag, voters(5))).to.throw('no longer the one');
    const cancelling = (freshToken: string) => {
      const story = healthy.with((it) => (it.freshToken = freshToken));
      return proposeCancel(story.after(act(proposeDefrag(story, { compact: false }).action, '')));
    };
    expect(confirm(cancelling('one'), cancelling('one'))).not.to.throw();
    expect(confirm(cancelling('one'), cancelling('two'))).to.throw('no longer the one');
  });
});
