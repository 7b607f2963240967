import { expect } from 'chai';
import { unknown, yes } from '../../src/cluster/known.js';
import { proposeCancel } from '../../src/cluster/operations/table.js';
import { plan } from '../../src/cluster/planner.js';
import { commandNotices } from '../../src/cluster/operations/restore/queued.js';
import { accept, BACKUP, operationOf, play, queued, recovering, restoring, without } from './restore-play.js';
import { actionOf, blankHosts, threeVoters, waitOf, type Story } from './story.js';

const BEGUN = { until: /asks$/ };
const onlyDeletes = (story: Story) =>
  expect(actionOf(plan(story))).to.eql({ store: [{ kind: 'delete-command', key: 'control/old' }] });

describe('a restore that is queued in the store', () => {
  it('runs once, even if its command cannot be deleted', () => {
    const { story } = play(queued(threeVoters(), 'old'));
    expect([story.record.epoch, story.lastOutcome.result]).to.eql([2, 'done']);
    onlyDeletes(story);
  });

  it('is not tried again after it failed or was cancelled', () => {
    const begun = play(queued(threeVoters(), 'old'), BEGUN).story;
    onlyDeletes(accept(begun, proposeCancel(begun)));
    onlyDeletes(play(begun, { endings: { 'prepare etcd-a': { state: 'failed' } } }).story);
  });

  it('is followed by the next in the queue', () => {
    const first = play(queued(threeVoters(), 'old', 'newer')).story;
    expect(first.lastOutcome.message).to.include('holds backup old');
    expect(operationOf(play(first, BEGUN).story).label).to.equal('backup newer');
  });

  it('never runs on data that was taken over after it', () => {
    const start = queued(threeVoters().unrecorded(), 'old');
    const story = start.after(plan(start));
    expect(plan(story).kind).to.equal('pass');
    expect(commandNotices(story).join()).to.include('will never run').and.include('delete-command old');
  });

  it("never undoes an operator's later restore or recover", () => {
    const outage = queued(without(threeVoters(), 'bc'), 'old');
    for (const begin of [restoring, recovering]) {
      const { story } = play(begin(outage, 'bc'));
      expect(waitOf(plan(story))).to.include('the cluster has 1 of 3 voters');
      expect(() => begin(outage.stored({ commands: unknown('timed out') }), 'bc')).to.throw(
        'cannot be listed',
      );
    }
  });

  it('is deleted once a restore has confirmed it, and no other unsigned command is', () => {
    const start = queued(threeVoters(), BACKUP, 'other').with((story) => (story.trustsStore = false));
    const unsigned = [1, 2].reduce((story) => story.after(plan(story)), start);
    expect(commandNotices(unsigned).filter((text) => text.includes('confirms it'))).to.have.length(2);
    const { story } = play(restoring(unsigned));
    expect(actionOf(plan(story)).store).to.eql([{ kind: 'delete-command', key: `control/${BACKUP}` }]);
    expect(commandNotices(story).join()).to.include('delete-command other').and.not.include(BACKUP);
  });

  describe('with no record', () => {
    const start = () => queued(blankHosts(), 'old').stored({ marker: yes(true), newestBackup: yes('old') });

    it('runs once every disk is blank', () => {
      const { story } = play(start());
      expect(story.lastOutcome.message).to.include('holds backup old');
      onlyDeletes(story);
    });

    it('waits for a silent daemon, which may hold newer data', () => {
      expect(waitOf(plan(start().down('etcd-c')))).to.include('every daemon answers that its disk is blank');
    });

    it('is not mistaken for absent while the commands cannot be listed', () => {
      expect(waitOf(plan(blankHosts().stored({ commands: unknown('timed out') })))).to.include(
        'cannot be listed',
      );
    });
  });
});
