import { expect } from 'chai';
import { proposeForget, WATCH_FOR_MS } from '../../src/cluster/operations/import/former-source.js';
import { CHECK_COPY } from '../../src/cluster/operations/import/jobs.js';
import { proposeAbort } from '../../src/cluster/operations/import/request.js';
import { importIn } from '../../src/cluster/operations/import/state.js';
import { plan } from '../../src/cluster/planner.js';
import { statusOf } from '../../src/cluster/status.js';
import { accept, hosts } from './restore-play.js';
import {
  actionOf,
  NOW_MS,
  ordersOf,
  step,
  threeVoters,
  TOKEN,
  VERSION,
  waitOf,
  withJob,
  type Story,
} from './story.js';

const NAMES = hosts('abc');
const WRITE = 'it took writes from revision 51 on';
const legacy = { urls: ['https://old:2379'], clusterId: 5n, version: '3.4.23' };
const ATTENDED = { unattended: false, legacy: { ...legacy, credentialsKey: 'control/tls' } };
const DELETION = [{ kind: 'delete-credentials', key: 'control/tls' }];

const each = (story: Story, change, names = NAMES) =>
  names.reduce((all, name) => all.where(name, change), story);
const closed = (story: Story, quarantined = true, names = NAMES) =>
  each(story, ({ disk }) => Object.assign(disk, { quarantined }), names);
const sees = (story: Story, seen) =>
  story.where('etcd-b', ({ host }) => (host.formerSource = { id: 'import', checkedRevision: 50n, ...seen }));
const checked = (story: Story, result) =>
  withJob(story, 'etcd-a', {
    id: CHECK_COPY.idOf(importIn(story.record)),
    state: 'done',
    result,
  });

function opening(change = {}): Story {
  const state = { id: 'import', startedMs: 0, legacy, unattended: true, prefix: '', etcdVersion: VERSION };
  return each(threeVoters(), ({ host }) => (host.importOffer = {})).running({
    kind: 'import',
    ...state,
    phase: 'opening',
    raise: false,
    copyToken: TOKEN,
    lastRevision: 50n,
    ...change,
  });
}
const opened = (change = {}) => step(opening(change));
const written = (copy?, change = {}) => sees(step(sees(opened(change), { write: WRITE })), { copy });
const closing = () => step(written('unused'));

function expectDegraded(story: Story): void {
  expect(plan(story).kind).to.equal('pass');
  const { health, summary } = statusOf(story, plan(story), 'etcd-a');
  expect(health).to.equal('degraded');
  expect(summary).to.include(WRITE).and.include('import forget');
}

describe("an import's source after the cut-over", () => {
  it('is watched unless it is frozen, and its TLS files go when that ends', () => {
    const frozen = actionOf(plan(opening({ ...ATTENDED, frozenBy: 'x', cutover: { id: 'x' } })));
    expect([frozen.record.formerSource, frozen.store]).to.eql([undefined, DELETION]);
    expect(actionOf(plan(opening(ATTENDED))).store).to.eql([]);
    expect(plan(opened(ATTENDED)).kind).to.equal('pass');
    const old = opened(ATTENDED).with(({ record }) => (record.formerSource.openedMs -= WATCH_FOR_MS));
    expect(actionOf(plan(old))).to.eql({ record: { formerSource: undefined }, store: DELETION });
    const unflagged = each(opened(), ({ host }) => delete host.importOffer);
    expect(step(unflagged).record.formerSource).to.equal(undefined);
  });

  it('has its progress noted once a minute', () => {
    const further = () => sees(opened(), { checkedRevision: 60n });
    expect(plan(further()).kind).to.equal('pass');
    const later = further().with(({ record }) => (record.formerSource.checkedMs -= 60_000));
    expect(step(later).record.formerSource).to.include({ checkedRevision: 60n, checkedMs: NOW_MS });
  });

  it('is loaded again only once every member has shut clients out, and none had written', () => {
    expect(ordersOf(plan(closing()))).to.eql(NAMES.map((name) => `shut-out-clients → ${name}`));
    const oneOpen = closed(closing(), true, hosts('ab')).down('etcd-c');
    expect(waitOf(plan(oneOpen))).to.equal('etcd-c must shut clients out');
    expect(ordersOf(plan(closed(closing())))).to.eql(['check → etcd-a']);
    const next = (revision) => step(checked(closed(closing()), { copy: 'unused', revision })).of('import');
    expect(next('50')).to.include({ phase: 'loading', raise: false });
    expect(next('52')).to.include({ phase: 'loading', raise: true });
  });

  it('leaves the cluster open and degraded after a last-moment write, a timeout or an abort', () => {
    const late = checked(closed(closing()), { copy: 'used', revision: '51' });
    const slow = closed(closing()).with(({ record }) => (importIn(record).startedMs -= 60_000));
    const aborted = closed(closing());
    for (const story of [late, slow, accept(aborted, proposeAbort(aborted))].map((each) => step(each))) {
      expect(ordersOf(plan(story))).to.eql(NAMES.map((name) => `admit-clients → ${name}`));
      expectDegraded(sees(step(closed(story, false)), { copy: 'unused' }));
    }
  });

  it('is not followed again after a write here, a cut-over by hand or a restore', () => {
    expectDegraded(written(undefined));
    expectDegraded(step(written('used')));
    expectDegraded(written('unused', ATTENDED));
    expectDegraded(written('unused').with(({ record }) => (record.formerSource.token = 'earlier')));
  });

  it('is forgotten when an operator says so', () => {
    const story = step(written('used'));
    expect(proposeForget(story).warnings.join()).to.include(WRITE);
    const after = accept(story, proposeForget(story));
    expect(statusOf(after, plan(after), 'etcd-a').health).to.equal('healthy');
  });
});
