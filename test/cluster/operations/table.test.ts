import { expect } from 'chai';
import { yes } from '../../../src/cluster/known.js';
import { IMPORT } from '../../../src/cluster/operations/import/kind.js';
import { RESIZE } from '../../../src/cluster/operations/resize/steps.js';
import { RESTORE_PREFIX } from '../../../src/cluster/operations/restore-prefix/kind.js';
import { backupsInUse, KINDS, propose, proposeCancel } from '../../../src/cluster/operations/table.js';
import { plan, weigh } from '../../../src/cluster/planner.js';
import { statusOf } from '../../../src/cluster/status.js';
import { restoring } from '../restore-play.js';
import { NOW_MS } from '../story-reports.js';
import { actionOf, ordersOf, step, threeVoters, waitOf, withJob, type Story } from '../story.js';
import { accept, play, ready } from './play.js';

const WISH = {
  target: 'backup-0',
  prefixes: ['L2Ev'],
  label: '"/a/"',
  backups: ['backup-0'],
  writer: 'etcd-b',
};
const COUNTS = { created: 2, overwritten: 1, unchanged: 0, liveOnly: 0, newer: 0 };

const asked = (story: Story, decide, by: string) =>
  accept(story, weigh(story, decide, { dryRun: false, askedMs: NOW_MS, by }));
const status = (story: Story) => statusOf(story, plan(story), 'etcd-a');
const prefixing = (story = ready(threeVoters())) =>
  asked(story, (seen) => propose(RESTORE_PREFIX, seen, WISH), 'alice');
const backedUp = (story = prefixing()) => play(story, /^the backup before/).story;

describe('the table of operations', () => {
  it('has one row for each kind', () => {
    expect(new Set(KINDS.map(({ kind }) => kind)).size).to.equal(KINDS.length);
  });

  it('notes who asked for an operation, and keeps each outcome under its own id', () => {
    const resizing = asked(ready(threeVoters()), (seen) => propose(RESIZE, seen, 1), 'bob');
    const both = prefixing(resizing);
    expect(both.record.operations.map(({ by }) => by)).to.eql(['bob', 'alice']);
    expect(status(both).operation).to.include({ kind: 'resize', by: 'bob' });
    const once = asked(both, proposeCancel, 'carol');
    expect(status(once).operation).to.include({ kind: 'restore-prefix', by: 'alice' });
    const { outcomes } = status(asked(once, proposeCancel, 'carol'));
    expect(outcomes.map(({ id, result }) => [id, result])).to.eql(
      both.record.operations.map(({ id }) => [id, 'cancelled']),
    );
  });

  it('refuses a kind beside one that it excludes, and a restore beside none', () => {
    expect(() => propose(RESTORE_PREFIX, restoring(threeVoters()), WISH)).to.throw('busy restoring backup');
    expect(() => propose(IMPORT, prefixing(), {} as never)).to.throw('restoring "/a/" is under way');
    expect(() => propose(RESTORE_PREFIX, prefixing(), WISH)).to.throw('is under way');
    expect(restoring(prefixing()).operation.kind).to.equal('restore');
  });
});

describe('a restore of some keys', () => {
  it('takes a backup, even in a pause, and then writes what that backup holds and no later value', () => {
    const story = backedUp(prefixing(ready(threeVoters()).stored({ paused: yes(true) })));
    expect(backupsInUse(story.record)).to.eql(['backup-0']);
    const [{ to, order }] = actionOf(plan(story)).orders;
    expect([to, order]).to.eql([
      'etcd-b',
      {
        kind: 'start-job',
        type: 'write-keys',
        id: 'fresh/keys',
        input: { target: 'backup-0', prefixes: ['L2Ev'], keepAfter: '5000' },
      },
    ]);
    const done = step(withJob(story, to, { id: order.id, result: COUNTS }));
    expect(done.lastOutcome).to.deep.include({
      result: 'done',
      details: { ...COUNTS, safetyBackup: 'backup-1' },
    });
  });

  it('fails, and names the objects, if what an undelete wrote has not stayed', () => {
    const undone = { count: 3, names: ['secret shop/a has been deleted again'] };
    const { lastOutcome } = step(
      withJob(backedUp(), 'etcd-b', { id: 'fresh/keys', result: { ...COUNTS, undone } }),
    );
    expect(lastOutcome.result).to.equal('failed');
    expect(lastOutcome.message).to.include('secret shop/a has been deleted again; and 2 more');
  });

  it('goes on from another member when its daemon dies, and holds up no repair', () => {
    expect(ordersOf(plan(backedUp().down('etcd-b')))).to.eql(['write-keys → etcd-a']);
    const writing = withJob(backedUp(), 'etcd-b', { id: 'fresh/keys', state: 'running' });
    expect(waitOf(plan(writing))).to.equal('etcd-b is writing the keys');
    expect(ordersOf(plan(writing.wiped('etcd-c')))).to.eql(['remove-member → etcd-a']);
  });

  it('waits out an election before its backup, but not an outage', () => {
    const outage = prefixing().failing('etcd-b').failing('etcd-c');
    expect(plan(outage).kind).to.equal('wait');
    expect(step(outage.later(10_000)).lastOutcome.message).to.include('no quorum');
  });

  it('writes nothing without its backup, or into a cluster that has been restored since', () => {
    const failed = withJob(prefixing(), 'etcd-a', {
      id: 'fresh/backup',
      state: 'failed',
      message: 'denied',
      endedMs: NOW_MS,
    });
    expect(step(failed).lastOutcome.message).to.include('no key was written').and.include('denied');
    const other = backedUp();
    expect(
      step(other.running({ ...other.of('restore-prefix'), token: 'earlier' })).lastOutcome.result,
    ).to.equal('cancelled');
  });
});
