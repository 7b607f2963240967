import { expect } from 'chai';
import { FOLLOW, THAW, TRIM } from '../../src/cluster/operations/import/jobs.js';
import { proposeAbort, proposeCutover, proposeImport } from '../../src/cluster/operations/import/request.js';
import { importIn, type Import } from '../../src/cluster/operations/import/state.js';
import { finish, giveUp } from '../../src/cluster/operations/restore/ending.js';
import { restoreIn } from '../../src/cluster/operations/restore/state.js';
import { propose } from '../../src/cluster/operations/table.js';
import { plan } from '../../src/cluster/planner.js';
import type { Job } from '../../src/cluster/report.js';
import { proposeRecover, proposeRestore } from '../../src/cluster/operations/restore/request.js';
import { RESIZE } from '../../src/cluster/operations/resize/steps.js';
import { UPGRADE } from '../../src/cluster/operations/upgrade/request.js';
import { act } from '../../src/cluster/verdict.js';
import { accept, hosts } from './restore-play.js';
import {
  actionOf,
  blankHosts,
  NOW_MS,
  ordersOf,
  step,
  threeVoters,
  TOKEN,
  VERSION,
  voters,
  waitOf,
  withJob,
  type Story,
} from './story.js';

const legacy = {
  urls: ['https://old:2379'],
  clusterId: 5n,
  version: '3.4.23',
  credentialsKey: 'control/tls',
};
const REQUEST = { legacy, description: 'etcd 3.4.23', warnings: [], prefix: '', replace: true, keyCount: 9 };
const DEADLINE_MS = 120_000;
const NAMES = hosts('abc');

const stateOf = ({ record }: Story) => importIn(record);
const aborting = (story: Story) => accept(story, proposeAbort(story));
const restoreOf = (story: Story) => proposeRestore(story, { source: { setAside: 'original' }, lost: [] });
const quarantined = (story: Story, value: boolean, names = NAMES) =>
  names.reduce(
    (each, name) => each.where(name, ({ disk }) => Object.assign(disk, { quarantined: value })),
    story,
  );

function reports(story: Story, name: string, type: string, change: Partial<Job>): Story {
  const job = [FOLLOW, TRIM, THAW].find((each) => each.type === type);
  return withJob(story, name, { id: job.idOf(stateOf(story)), state: 'running', ...change });
}

/** Three members hold a copy that etcd-a has verified. Their own data is set aside under `original`. */
function following(change: Partial<Import> = {}): Story {
  const begun = proposeImport(threeVoters(), REQUEST).action.operations.import;
  const copy = {
    phase: 'following',
    originalToken: 'original',
    copyToken: TOKEN,
    follower: 'etcd-a',
  } as const;
  const story = quarantined(threeVoters(), true)
    .running({ ...begun, ...copy, id: 'import', raise: false, ...change })
    .with(({ daemons }) => {
      for (const { report } of daemons) report.host.setAside = [{ token: 'original', atMs: 0, sizeBytes: 1 }];
    });
  return reports(story, 'etcd-a', 'follow', { result: { verified: '5000', lag: '0' } });
}

function freezing(change: Partial<Import> = {}): Story {
  const story = following(change);
  return accept(story, proposeCutover(story, { freeze: true, quietMs: 0, limitMs: DEADLINE_MS }));
}

/** The follower has reported the frozen source's last revision, and the leader has yet to act on it. */
function matched(change: Partial<Import> = {}): Story {
  const story = freezing(change);
  const result = { verified: '5000', cutover: stateOf(story).cutover.id, lastRevision: '5001' };
  return reports(story, 'etcd-a', 'follow', { result });
}

const thawed = (story: Story) => step(reports(story, 'etcd-a', 'thaw', { state: 'done' }));
const thawFails = (story: Story, name: string) =>
  reports(story, name, 'thaw', { state: 'failed', message: 'no endpoint serves', endedMs: NOW_MS });

function expectThaw(story: Story, on = 'etcd-a'): void {
  expect(ordersOf(plan(story))).to.eql([`thaw → ${on}`]);
}

function restoreFails(story: Story): Story {
  const { operations, outcome } = giveUp(story, restoreIn(story.record), {
    result: 'failed',
    message: 'disk full',
  });
  return story.after(act({ operations, outcome }, ''));
}

describe('an import', () => {
  describe('as it starts', () => {
    it('needs --replace unless the cluster says that it has no keys', () => {
      const start = (keyCount) => () =>
        proposeImport(threeVoters(), { ...REQUEST, replace: false, keyCount });
      expect(start(9)).to.throw('holds 9 keys');
      expect(start(undefined)).to.throw('cannot say');
      expect(start(0)).not.to.throw();
    });

    it("counts this cluster's users as data, and warns if its auth would go off", () => {
      const request = { ...REQUEST, keyCount: 0, hasUsers: true, dropsAuth: true };
      expect(() => proposeImport(threeVoters(), { ...request, replace: false })).to.throw('etcd users');
      const { steps, warnings } = proposeImport(threeVoters(), request);
      expect(steps[0]).to.equal('back this cluster up');
      expect(warnings.join()).to.include('auth is on now and will be off');
    });

    it('refuses this very cluster, and a second import even while the first is being aborted', () => {
      const own = { ...REQUEST, legacy: { ...legacy, clusterId: 77n } };
      expect(() => proposeImport(threeVoters(), own)).to.throw('this very cluster');
      for (const story of [following(), aborting(following())])
        expect(() => proposeImport(story, REQUEST)).to.throw('is under way');
    });

    it('backs the data up, and then loads with clients shut out', () => {
      const story = accept(threeVoters(), proposeImport(threeVoters(), REQUEST));
      expect(waitOf(plan(story))).to.include('needs a backup first');
      const job = {
        id: 'fresh/backup',
        state: 'done',
        result: { name: 'backup', revision: '5000' },
      } as never;
      const loading = step(step(story.where('etcd-a', ({ jobs }) => jobs.push(job))));
      expect(loading.operation).to.deep.include({ source: { kind: 'legacy' }, quarantined: true });
      expect(stateOf(loading)).to.include({ raise: true, originalToken: TOKEN });
    });

    it('raises the revision unless a quorum shows that nothing was ever written', () => {
      const raises = (story: Story) => proposeImport(story, REQUEST).action.operations.import.raise;
      const unwritten = threeVoters()
        .recorded({ highestRevision: 1n })
        .with(({ daemons }) => daemons.forEach(({ report }) => (report.probe.status.revision = 1n)));
      expect(raises(unwritten)).to.equal(false);
      expect(raises(NAMES.reduce((story, name) => story.failing(name), unwritten))).to.equal(true);
    });

    it('is not shown as done when its snapshot is loaded', () => {
      const loading = step(following({ phase: 'loading' }));
      const loaded = loading
        .after(finish(loading, restoreIn(loading.record)))
        .running({ ...stateOf(loading), restoreFrom: 'original' });
      expect(stateOf(step(loaded))).to.include({ phase: 'following' });
      expect(step(loaded).lastOutcome).to.equal(undefined);
    });

    it('ends with nothing changed if its first load fails', () => {
      const story = accept(threeVoters(), proposeImport(threeVoters(), { ...REQUEST, keyCount: 0 }));
      const { operations, outcome, store } = actionOf(plan(restoreFails(step(story))));
      expect(operations).to.eql({ import: undefined });
      expect(outcome).to.include({ result: 'failed', message: 'disk full' });
      expect(store).to.eql([{ kind: 'delete-credentials', key: 'control/tls' }]);
    });

    it('never forms an empty cluster while any daemon has --import-from', () => {
      const offering = (importOffer, names = NAMES) =>
        names.reduce(
          (each, name) => each.where(name, ({ host }) => (host.importOffer = importOffer)),
          blankHosts(),
        );
      expect(waitOf(plan(offering({ legacy }, ['etcd-c'])))).to.include('etcd-c has --import-from');
      expect(waitOf(plan(offering({})))).to.include('looking at the cluster');
      expect(waitOf(plan(offering({ problem: 'it is unreachable' })))).to.include('it is unreachable');
      const { operations } = actionOf(plan(offering({ legacy })));
      expect(operations).to.have.keys('import');
      expect(operations.import).to.include({ phase: 'loading', unattended: true });
    });
  });

  describe('while it follows', () => {
    it('waits for the cut-over, which it refuses until the copy is verified', () => {
      expect(waitOf(plan(following()))).to.include('import cutover');
      const behind = reports(following(), 'etcd-a', 'follow', { result: { lag: '7' } });
      expect(waitOf(plan(behind))).to.include('7 revisions behind');
      expect(() => proposeCutover(behind, { freeze: true, quietMs: 0, limitMs: 1 })).to.throw('not ready');
    });

    it('passes the following on when its member goes down', () => {
      const story = step(following().down('etcd-a'));
      expect(ordersOf(plan(story))).to.eql(['follow → etcd-b']);
    });

    it('replaces a wiped member, and loads again once most are wiped', () => {
      const one = following().wiped('etcd-c');
      expect(ordersOf(plan(one)).join()).to.include('remove-member');
      expect(waitOf(plan(one.down('etcd-b')))).to.include('no quorum');
      expect(stateOf(step(one.wiped('etcd-b')))).to.include({ phase: 'loading' });
    });

    it('refuses a restore, a resize and an upgrade', () => {
      expect(() => restoreOf(following())).to.throw('is under way');
      expect(() => propose(RESIZE, following(), 5)).to.throw('busy importing');
      expect(() => propose(UPGRADE, following(), '3.6.4')).to.throw('busy importing');
    });

    it('keeps to its version when the spec in the store changes', () => {
      const story = step(matched({ raise: true })).wants({ etcdVersion: '3.6.4' });
      expect(step(story).operation).to.include({ etcdVersion: VERSION });
    });
  });

  describe('at the cut-over', () => {
    it('lets clients in only on the result of this very cut-over', () => {
      const stale = { verified: '5000', cutover: 'earlier', lastRevision: '4000' };
      expect(waitOf(plan(reports(freezing(), 'etcd-a', 'follow', { result: stale })))).to.include('freezing');
      const opening = step(matched());
      expect(ordersOf(plan(opening))).to.eql(NAMES.map((name) => `admit-clients → ${name}`));
      const opened = step(quarantined(opening, false));
      expect(stateOf(opened)).to.equal(undefined);
      expect(opened.lastOutcome.message).to.include('revision 5001');
      expect(opened.lastOutcome.advice.join()).to.include('stays frozen');
    });

    it('trims and raises first, where it must', () => {
      const trimming = step(matched({ prefix: '/a', raise: true }));
      expect(ordersOf(plan(trimming))).to.eql(['trim → etcd-a']);
      const raising = step(step(reports(trimming, 'etcd-a', 'trim', { state: 'done' })));
      expect(raising.operation).to.deep.include({ source: { kind: 'members' } });
    });

    it('thaws the source at the deadline, even with a late result or no quorum', () => {
      for (const story of [matched(), freezing().failing('etcd-b').failing('etcd-c')]) {
        const late = step(story.later(DEADLINE_MS));
        expect(late.lastOutcome.message).to.include('by the deadline');
        expectThaw(late);
        expect(stateOf(thawed(late))).to.include({ phase: 'following', frozenBy: undefined });
      }
    });

    it('thaws the source before it loads a copy again that strayed or was wiped', () => {
      const strayed = reports(freezing(), 'etcd-a', 'follow', {
        state: 'done',
        result: { strayed: 'a lease' },
      });
      const frozen = [freezing(), step(matched({ prefix: '/a' })), step(matched({ raise: true }))];
      for (const story of [strayed, ...frozen.map((each) => each.wiped('etcd-b').wiped('etcd-c'))].map(
        step,
      )) {
        expect(story.lastOutcome.message).to.include('the cut-over is off');
        expectThaw(story);
        expect(step(thawed(story)).operation).to.deep.include({ source: { kind: 'legacy' } });
      }
    });

    it('tries a failed raise again only until the deadline', () => {
      const failed = restoreFails(step(step(matched({ raise: true }))));
      expect(waitOf(plan(step(failed)))).to.include('disk full; trying again');
      expectThaw(step(failed.later(DEADLINE_MS)));
    });

    it('does not wait for ever for a member that hangs as it opens', () => {
      const opened = quarantined(step(matched()), false);
      const hung = step(opened.where('etcd-c', (report) => (report.probe = { serving: false })));
      expect(waitOf(plan(hung))).to.include('etcd is starting on etcd-c');
      expect(step(hung.later(30_000)).lastOutcome).to.include({ result: 'done' });
    });

    it('opens a member that was away, afterwards', () => {
      expect(ordersOf(plan(quarantined(threeVoters(), true, ['etcd-c'])))).to.eql(['admit-clients → etcd-c']);
    });

    it('gives way to a recovery if the quorum is lost once clients may have written', () => {
      const story = quarantined(step(matched()), false).wiped('etcd-b').wiped('etcd-c');
      expect(waitOf(plan(story))).to.include('recover');
      const recovering = accept(story, proposeRecover(story, { lost: [], from: undefined }));
      expect(stateOf(recovering)).to.equal(undefined);
      expect(recovering.operation).to.include({ purpose: 'recover' });
    });
  });

  describe('when it is aborted', () => {
    it('thaws the source and brings the earlier data back, until a client may have written', () => {
      const raising = step(step(matched({ raise: true })));
      for (const story of [matched(), step(matched({ prefix: '/a' })), raising].map(aborting)) {
        expectThaw(story);
        const { operation } = step(thawed(story));
        expect(operation).to.deep.include({ source: { kind: 'set-aside', token: 'original' } });
      }
      for (const story of [step(matched()), raising.recorded({ token: 'raised' })])
        expect(() => proposeAbort(story)).to.throw('clients may have written');
    });

    it('leaves the source frozen on a second abort only if thawing has failed, and says so', () => {
      const once = aborting(freezing({ originalToken: undefined }));
      expectThaw(aborting(once));
      const failed = step(thawFails(once, 'etcd-a'));
      expectThaw(failed, 'etcd-b');
      expect(waitOf(plan(thawFails(thawFails(failed, 'etcd-b'), 'etcd-c')))).to.include('abort` again');
      expect(step(aborting(failed)).lastOutcome.advice.join()).to.include('may still be frozen');
    });

    it('does not forget a freeze that no daemon has the flags to undo', () => {
      const story = step(aborting(freezing({ unattended: true })));
      expect(waitOf(plan(story))).to.include('the source is frozen');
    });

    it('gives up bringing the earlier data back if another manager has had the cluster since', () => {
      const handover = { atMs: NOW_MS + 1, gone: [] };
      const story = step(aborting(following())).where('etcd-a', ({ host }) => (host.handover = handover));
      expect(step(story).operation).to.equal(undefined);
    });

    it('keeps clients out if the earlier data does not come back, and names it', () => {
      const story = step(restoreFails(step(aborting(following()))));
      expect(waitOf(plan(story)))
        .to.include('shut out')
        .and.include('restore set-aside-original');
      expect(proposeImport(story, REQUEST).action.operations.import).to.include({
        originalToken: 'original',
      });
      const restored = story.recorded({ token: 'restored' });
      const next = proposeImport(restored, REQUEST).action.operations.import;
      expect(next).to.include({ originalToken: 'restored', phase: 'saving' });
    });

    it('can be started again where it was given up in the middle of a join', () => {
      const { operation } = step(voters(2).spare('etcd-c').wants({ memberCount: 3 }));
      expect(operation).to.include({ kind: 'join' });
      const story = following({ phase: 'abandoned', originalToken: undefined }).running(operation);
      const loading = step(accept(story, proposeImport(story, REQUEST)));
      expect(loading.operation).to.deep.include({ kind: 'restore', source: { kind: 'legacy' } });
    });
  });
});
