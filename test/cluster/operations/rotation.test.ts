import { expect } from 'chai';
import { proposeCancel } from '../../../src/cluster/operations/table.js';
import { plan } from '../../../src/cluster/planner.js';
import { statusOf } from '../../../src/cluster/status.js';
import {
  proposeFinish,
  proposeRenewal,
  proposeRotation,
} from '../../../src/cluster/operations/rotate-ca/request.js';
import { act, pass, type Proposal } from '../../../src/cluster/verdict.js';
import { actionOf, ordersOf, threeVoters, waitOf, type Story } from '../story.js';

const NAME = 'etcd-peers-ca';
const next = { fingerprint: 'new', rotationId: 'fresh' };
const FILES = {
  abandon: { trusted: ['old'], signer: 'old' },
  make: { trusted: ['old'], signer: 'old', next },
  trust: { trusted: ['old', 'new'], signer: 'old', next },
  reissue: { trusted: ['old', 'new'], signer: 'new' },
  drop: { trusted: ['new'], signer: 'new' },
};

function withFiles(story: Story, name: string, step: keyof typeof FILES): Story {
  return story.where(name, ({ host, process }) => {
    const before = host.authorities?.[0].trusted.join();
    host.authorities = [{ name: NAME, oldClients: [], ...FILES[step] }];
    process.settingsStale ||=
      process.phase === 'running' && Boolean(before) && before !== FILES[step].trusted.join();
  });
}

const start = (story: Story, proposal: Proposal) => story.after(act(proposal.action, ''));
const secured = (story = threeVoters()) =>
  story.daemons.reduce((each, { name }) => withFiles(each, name, 'abandon'), story);

function begun(story = secured()): Story {
  const asked = start(story, proposeRotation(story, { names: [], validityMs: 1e10 }));
  expect(waitOf(plan(asked))).to.include('needs a backup first');
  return asked.running({ ...asked.of('rotate-ca'), backup: 'backup' });
}

/** Obeys the leader for as long as it acts. */
function play(from: Story, stopAfter = '') {
  const steps: string[] = [];
  let story = from;
  for (
    let verdict = plan(story);
    verdict.kind === 'act' && steps.at(-1) !== stopAfter;
    verdict = plan(story)
  ) {
    story = story.after(verdict);
    for (const { to, order } of actionOf(verdict).orders ?? []) {
      if (order.kind === 'rotate-ca') story = withFiles(story, to, order.change.step);
      if (order.kind === 'restart') story = story.where(to, ({ process }) => (process.settingsStale = false));
      if (order.kind === 'move-leader')
        story = story.with((each) => (each.etcdLeader = `etcd-${'_abc'[Number(order.to)]}`));
      else steps.push(`${order.kind === 'rotate-ca' ? order.change.step : order.kind} ${to.at(-1)}`);
    }
  }
  return { story, steps: steps.join(', ') };
}

const held = () => play(begun()).story;
const finishing = (story = held()) => start(story, proposeFinish(story, { force: false }));

describe('a CA rotation', () => {
  it('has every etcd trust both, and then holds for the operator', () => {
    const { story, steps } = play(begun());
    expect(steps).to.equal('make a, trust a, trust b, trust c, restart b, restart c, restart a');
    expect(story.lastOutcome).to.include({ kind: 'rotate-ca', result: 'done' });
    expect(waitOf(plan(story.later(30 * 86_400_000)))).to.match(/waits for its clients[^]*--finish/);
    expect(statusOf(story, plan(story), 'etcd-a')).to.include({ health: 'healthy', operation: undefined });
  });

  it('reissues everywhere before it drops anywhere', () => {
    const { story, steps } = play(finishing());
    expect(steps).to.equal(
      'reissue a, reissue b, reissue c, drop a, drop b, drop c, restart a, restart c, restart b',
    );
    expect(plan(story)).to.equal(pass);
  });

  it('restarts no survivor while a voter is down', () => {
    const { story, steps } = play(begun(secured().down('etcd-c')));
    expect(steps).to.equal('make a, trust a, trust b');
    expect(waitOf(plan(story))).to.include('no other voter may stop');
  });

  it('keeps the old CA for a voter that has not reissued', () => {
    const { story, steps } = play(finishing().down('etcd-c'));
    expect(steps).to.equal('reissue a, reissue b');
    expect(waitOf(plan(story))).to.include('needs every voter; etcd-c');
  });

  it('hides no missing voter while it holds, and will not finish without it', () => {
    const story = held().down('etcd-c');
    expect(waitOf(plan(story))).to.include('bring etcd-c back');
    expect(() => finishing(story)).to.throw('not every member is known to trust');
  });

  it('brings a host that appears during the hold up to date', () => {
    const story = withFiles(held().spare('etcd-d'), 'etcd-d', 'abandon');
    expect(() => finishing(story)).to.throw('etcd-d');
    expect(play(story).steps).to.equal('trust d');
  });

  it('shuts out a watched client only by force', () => {
    const story = held().where('etcd-b', ({ host }) => host.authorities[0].oldClients.push('/pki/api.crt'));
    expect(() => finishing(story)).to.throw('/pki/api.crt on etcd-b would stop working');
    expect(proposeFinish(story, { force: true }).action.operations['rotate-ca'].stage).to.equal('reissue');
  });

  it('can be cancelled until the finish, and no later', () => {
    const { story, steps } = play(start(held(), proposeCancel(held())));
    expect(steps).to.equal('abandon a, abandon b, abandon c, restart a, restart c, restart b');
    expect(story.of('rotate-ca')).to.equal(undefined);
    expect(story.lastOutcome.result).to.equal('cancelled');
    expect(() => proposeCancel(finishing())).to.throw('in use');
  });

  it('refuses a second start, an early finish and a CA that is not in use', () => {
    expect(() => begun(held())).to.throw('waits for its clients');
    expect(() => finishing(secured())).to.throw('no CA rotation has been started');
    expect(() => finishing(play(begun(), 'restart b').story)).to.throw('not ready to finish');
    expect(() => proposeRotation(secured(), { names: ['etcd-clients-ca'], validityMs: 1 })).to.throw(
      'do not use',
    );
  });
});

describe('a renewal on request', () => {
  it('goes ahead while a member is down, since it restarts nothing', () => {
    const { action, warnings } = proposeRenewal(secured().down('etcd-c'));
    expect(ordersOf(act(action, ''))).to.deep.equal([
      'renew-certificates → etcd-a',
      'renew-certificates → etcd-b',
    ]);
    expect(warnings.join()).to.include('etcd-c does not answer');
  });

  it('is refused without TLS', () => expect(() => proposeRenewal(threeVoters())).to.throw('without TLS'));
});
