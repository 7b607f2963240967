import { expect } from 'chai';
import { proposeCancel } from '../../../src/cluster/operations/table.js';
import { plan } from '../../../src/cluster/planner.js';
import { statusOf } from '../../../src/cluster/status.js';
import { proposeRenewal } from '../../../src/cluster/operations/rotate-ca/request.js';
import { proposeDefrag } from '../../../src/cluster/operations/defrag/request.js';
import { act, pass } from '../../../src/cluster/verdict.js';
import { play, ready } from './play.js';
import { actionOf, idOf, NOW_MS, ordersOf, step, threeVoters, voters, waitOf, type Story } from '../story.js';

const MB = 1e6;
const NOSPACE = { memberId: idOf('etcd-b'), type: 'NOSPACE' } as const;

/** Every member, or those named, with a quota of 1,000 MB. */
function sized(story: Story, { size, inUse = size, freeDisk = 10_000, threshold = 100 }, ...names: string[]) {
  return story.with(({ daemons }) => {
    for (const { name, report } of daemons) {
      if (!report || (names.length > 0 && !names.includes(name))) continue;
      Object.assign(report.probe.status, { dbSizeBytes: size * MB, dbInUseBytes: inUse * MB });
      const disk = { sizeBytes: 20_000 * MB, freeBytes: freeDisk * MB };
      report.host.space = { quotaBytes: 1000 * MB, disk, defragThresholdBytes: threshold * MB };
    }
  });
}

function everyStatus(story: Story, change: object) {
  return story.with(({ daemons }) =>
    daemons.forEach(({ report }) => Object.assign(report?.probe.status ?? {}, change)),
  );
}

const statusIn = (story: Story) => statusOf(story, plan(story), 'etcd-a');
const job = (story: Story, name: string, state: 'running' | 'done' | 'failed', message = '') =>
  story.where(name, (report) => {
    report.jobs = [
      { id: 'fresh/defrag', state, doneBytes: 0, totalBytes: 0, message, result: { wonBytes: 5e6 } },
    ];
  });

/** Obeys the leader until its round is over, each member ending with this size. */
function playRound(begun: Story, size: number) {
  const orders: string[] = [];
  let story = begun;
  while (story.of('defrag')) {
    const verdict = plan(story);
    story = story.after(verdict);
    orders.push(...ordersOf(verdict));
    for (const { to, order } of actionOf(verdict).orders ?? []) {
      if (order.kind === 'move-leader') story = story.with((next) => (next.etcdLeader = 'etcd-b'));
      else story = job(sized(story, { size }, to), to, 'done');
    }
  }
  return { story: story.with(({ daemons }) => daemons.forEach(({ report }) => (report.jobs = []))), orders };
}

describe('routine defragmentation', () => {
  const wasteful = () => sized(threeVoters(), { size: 400, inUse: 100 });

  it('takes one member at a time, and the etcd leader last once it has handed over', () => {
    const { story, orders } = playRound(step(wasteful()), 100);
    expect(orders).to.deep.equal([
      'defragment → etcd-b',
      'defragment → etcd-c',
      'move-leader → etcd-a',
      'defragment → etcd-a',
    ]);
    expect(plan(story)).to.equal(pass);
    expect(story.lastOutcome).to.equal(undefined);
  });

  for (const [why, usage] of Object.entries({
    'less than the threshold': { size: 120, inUse: 30 },
    'less than half of the database': { size: 700, inUse: 400 },
    'anything, with a threshold of 0': { size: 900, inUse: 10, threshold: 0 },
  })) {
    it(`does not begin to win ${why}`, () => expect(plan(sized(threeVoters(), usage))).to.equal(pass));
  }

  it('settles for less near the quota', () => {
    expect(
      actionOf(plan(sized(threeVoters(), { size: 850, inUse: 700 }))).operations.defrag.due,
    ).to.have.length(3);
  });

  it('is never worth an outage', () => {
    expect(plan(sized(voters(1), { size: 900, inUse: 100 }))).to.equal(pass);
  });

  it('stops no survivor while a member is down, and is listed as waiting', () => {
    const status = statusIn(wasteful().down('etcd-c'));
    expect(status.pending).to.have.length(1);
    expect(status.pending[0].description).to.equal('defragment etcd-a and etcd-b');
    expect(status.pending[0].reason).to.include('no other voter may stop; etcd-c');
    expect(waitOf(plan(step(wasteful()).down('etcd-c')))).to.include('no other voter may stop');
  });

  it('takes a silent member for one that is defragmenting, and starts nothing beside it', () => {
    const story = job(step(wasteful()), 'etcd-b', 'running')
      .where('etcd-b', (report) => (report.probe = { serving: false }))
      .where('etcd-c', ({ process }) => (process.settingsStale = true));
    expect(waitOf(plan(story))).to.equal('etcd-b is defragmenting');
    expect(statusIn(story).members[1].state).to.equal('defragmenting');
  });

  it('waits for a member that a restarted daemon left defragmenting', () => {
    const story = step(wasteful()).where('etcd-b', (report) => (report.probe = { serving: false }));
    expect(waitOf(plan(story))).to.include('etcd-b');
  });

  it('leaves a member that is behind alone', () => {
    const story = sized(sized(threeVoters(), { size: 100 }), { size: 400, inUse: 100 }, 'etcd-b');
    expect(waitOf(plan(story.behind('etcd-b', 5000)))).to.include('etcd-b must catch up');
  });

  it('needs disk for a second copy', () => {
    const story = sized(wasteful(), { size: 400, inUse: 100, freeDisk: 120 }, 'etcd-c');
    expect(waitOf(plan(story))).to.include(
      'defragmenting etcd-c needs 164 MB of disk, and it has 120 MB free',
    );
  });

  it('ends at a failure, shows it, and rests', () => {
    const story = step(job(step(wasteful()), 'etcd-b', 'failed', 'read-only file system'));
    expect(statusIn(story).warnings.join()).to.include('etcd-b was not defragmented: read-only file system');
    expect(plan(story.later(59 * 60_000))).to.equal(pass);
    expect(plan(story.later(61 * 60_000)).kind).to.equal('act');
  });

  it('lapses with a restore', () => {
    const round = sized(step(wasteful()), { size: 100 });
    const lapsed = step(round.running({ ...round.of('defrag'), token: 'of-the-epoch-before' }));
    expect(lapsed.record.operations).to.eql([]);
    expect(plan(lapsed)).to.equal(pass);
  });
});

describe('defrag on request', () => {
  const asked = (story: Story) => story.after(act(proposeDefrag(story, { compact: false }).action, ''));

  it('begins with a backup, refuses a second request, and can be cancelled', () => {
    const story = asked(sized(threeVoters(), { size: 10 }));
    expect(waitOf(plan(story))).to.include('needs a backup first');
    expect(() => asked(story)).to.throw('being defragmented already');
    const cancelled = story.after(act(proposeCancel(story).action, ''));
    expect(cancelled.lastOutcome).to.include({ id: 'fresh', result: 'cancelled' });
    expect(plan(cancelled)).to.equal(pass);
  });

  it('says where it is an outage', () => {
    expect(proposeDefrag(voters(1), { compact: false }).warnings.join()).to.include('clients are not served');
  });
});

describe('one of three down, with a renewal, an upgrade and a defragmentation all due', () => {
  const due = () =>
    ready(sized(threeVoters({ version: '3.5.16' }), { size: 400, inUse: 100 }))
      .binaries(['3.5.16', '3.5.30'])
      .with(({ daemons }) =>
        daemons.forEach(({ report }) => (report.host.authorities = [{ name: 'etcd-peers-ca' } as never])),
      )
      .wants({ etcdVersion: '3.5.30' });

  it('renews, stops neither survivor, and lists what waits and why', () => {
    const story = due().down('etcd-c');
    expect(ordersOf(act(proposeRenewal(story).action, ''))).to.deep.equal([
      'renew-certificates → etcd-a',
      'renew-certificates → etcd-b',
    ]);
    const { story: held, steps } = play(story);
    expect(steps.join()).not.to.match(/restarting|defragmenting|leadership/);
    const { pending } = statusIn(held);
    expect(pending.map(({ kind }) => kind)).to.deep.equal(['defrag', 'upgrade']);
    for (const { reason } of pending) expect(reason).to.include('etcd-c');
  });
});

describe('stopping a host', () => {
  it('is not allowed beside a defragmentation, a CA rotation or changed settings', () => {
    const rotation = {
      kind: 'rotate-ca',
      id: 'r',
      startedMs: NOW_MS,
      stage: 'make',
      names: ['etcd-peers-ca'],
    };
    for (const story of [
      step(sized(threeVoters(), { size: 400, inUse: 100 })),
      threeVoters().running(rotation),
      threeVoters().where('etcd-b', ({ process }) => (process.settingsStale = true)),
    ])
      expect(statusIn(story).members[2].cannotStopReason).to.include('may stop another member');
  });
});

describe('warnings about space', () => {
  const warnings = (usage) => statusIn(sized(threeVoters(), usage)).warnings.join('\n');

  it('come from 80% of the quota', () => {
    expect(warnings({ size: 799 })).to.equal('');
    expect(warnings({ size: 800 })).to.include('800 MB, 80% of its 1 GB quota');
  });

  it('come before the disk is full', () => {
    expect(warnings({ size: 10, freeDisk: 2100 })).to.equal('');
    expect(warnings({ size: 10, freeDisk: 1900 })).to.include("etcd-a's disk has only 1.9 GB free");
  });
});

describe('a NOSPACE alarm', () => {
  const full = (story = threeVoters()) => everyStatus(sized(story, { size: 1000 }), { alarms: [NOSPACE] });

  it('is cleared after every member has been compacted and defragmented', () => {
    const begun = step(full());
    expect(actionOf(plan(begun)).orders[0].order).to.nested.include({
      type: 'defragment',
      'input.compactTo': '5000',
    });
    expect(() => proposeCancel(begun)).to.throw('refuses writes');
    const { story, orders } = playRound(begun, 899);
    expect(orders.filter((order) => order.startsWith('defragment'))).to.have.length(3);
    expect(actionOf(plan(story)).orders[0].order).to.deep.equal({ kind: 'disarm', alarms: [NOSPACE] });
  });

  it('is worth the outage of a lone member', () => {
    const story = step(full(voters(1)));
    expect(plan(story).reason).to.include('clients are not served');
    const silent = job(story, 'etcd-a', 'running').where(
      'etcd-a',
      (report) => (report.probe = { serving: false }),
    );
    expect(waitOf(plan(silent))).to.equal('etcd-a is defragmenting; clients are served again after it');
  });

  it('gives the journal half a minute to store what will be compacted', () => {
    const point = (revision: bigint) => ({ revision, timeMs: NOW_MS });
    const storedTo = (revision: bigint) =>
      step(full()).where('etcd-a', ({ host }) => {
        host.backups = { updatedMs: NOW_MS } as never;
        host.journal = {
          intervalMs: 5000,
          restorable: { from: point(1n), to: point(revision) },
          gaps: [],
          lagRevisions: 0n,
        };
      });
    expect(waitOf(plan(storedTo(4999n)))).to.include('the journal must store revision 5000');
    expect(ordersOf(plan(storedTo(4999n).later(31_000)))).to.deep.equal(['defragment → etcd-b']);
    expect(ordersOf(plan(storedTo(5000n)))).to.deep.equal(['defragment → etcd-b']);
  });

  it('stays without room, and is tried again only after keys have gone and a rest', () => {
    const { story } = playRound(step(full()), 900);
    expect(waitOf(plan(story.later(86_400_000)))).to.match(/alarm stays.*90% of its[^]*delete keys/);
    const deleted = everyStatus(story, { revision: 5001n });
    expect(plan(deleted).kind).to.equal('wait');
    expect(actionOf(plan(deleted.later(5000))).operations.defrag.compactTo).to.equal(5001n);
  });

  it('is tried again for a member that joined during the last round', () => {
    const { story } = playRound(step(full()), 900);
    const joined = story.with(({ record }) => record.space.last.memberIds.pop());
    expect(actionOf(plan(joined.later(5000))).operations.defrag.memberIds).to.have.length(3);
  });

  it('is tried again within minutes, even if the clock was set forward during the last round', () => {
    const { story } = playRound(step(full()), 900);
    const stepped = story.with(({ record }) => (record.space.last.startedMs -= 86_400_000));
    const deleted = everyStatus(stepped, { revision: 5001n });
    expect(plan(deleted.later(60_000)).kind).to.equal('wait');
    expect(actionOf(plan(deleted.later(300_000))).operations.defrag.compactTo).to.equal(5001n);
  });

  it('is cleared by a larger quota once etcd runs with it', () => {
    const raised = full().with(({ daemons }) =>
      daemons.forEach(({ report }) => (report.host.space.quotaBytes *= 2)),
    );
    const stale = raised.where('etcd-c', ({ process }) => (process.settingsStale = true));
    expect(ordersOf(plan(stale))).to.deep.equal(['restart → etcd-c']);
    expect(ordersOf(plan(raised))).to.deep.equal(['disarm → etcd-a']);
  });

  it('is left alone beside a CORRUPT alarm, which would be lifted with it', () => {
    const alarms = [NOSPACE, { memberId: 1n, type: 'CORRUPT' }];
    const last = { atMs: NOW_MS, revision: 1n, result: 'agree', members: [], times: 1, underAlarm: true };
    const compared = sized(threeVoters(), { size: 10 }).recorded({ hashes: { epoch: 1, last } });
    expect(waitOf(plan(everyStatus(compared, { alarms })))).to.include('a CORRUPT alarm is raised too');
  });

  it("ends an operator's round that is stuck, and no other", () => {
    const asked = full().after(act(proposeDefrag(full(), { compact: false }).action, ''));
    expect(waitOf(plan(asked))).to.include('needs a backup first');
    const ended = step(asked.later(31_000));
    expect(ended.lastOutcome).to.include({ id: 'fresh', result: 'cancelled' });
    expect(step(ended).of('defrag').cause).to.equal('alarm');
    const working = job(asked, 'etcd-b', 'running').later(31_000);
    expect(waitOf(plan(working))).to.equal('etcd-b is defragmenting');
  });

  it('costs no quorum', () => {
    expect(statusIn(full().down('etcd-c')).pending[0].reason).to.include('no other voter may stop');
  });
});
