import { expect } from 'chai';
import { proposeCancel } from '../../../src/cluster/operations/table.js';
import { plan } from '../../../src/cluster/planner.js';
import { proposeUpgrade } from '../../../src/cluster/operations/upgrade/request.js';
import { statusOf } from '../../../src/cluster/status.js';
import { actionOf, ordersOf, voters, waitOf, withJob, type Story } from '../story.js';
import { hosts, recovering, restoring } from '../restore-play.js';
import { accept, clusterAt, play, ready } from './play.js';

const INSTALLED = ['3.3.15', '3.4.23', '3.5.16', '3.5.19', '3.5.30', '3.6.5', '3.6.14', '3.7.1'];
const on = (version: string, count = 3) => ready(voters(count, { version }).binaries(INSTALLED));
const versionsOf = (story: Story) => story.daemons.map(({ report }) => report.disk.etcdVersion).join(' ');
const restartsOf = (steps: string[]) =>
  steps.flatMap((step) => /^restarting \S+ on etcd (\S+)/.exec(step)?.[1] ?? []);
/** Just after this member's restart on 3.5.16. */
const after = (name: string, count = 3) =>
  play(on('3.4.23', count).wants({ etcdVersion: '3.5.16' }), new RegExp(`^restarting ${name}`)).story;

describe('an upgrade', () => {
  it('checks, backs up, and restarts the etcd leader last, once it has handed over', () => {
    const { story, steps } = play(on('3.4.23').wants({ etcdVersion: 'v3.5.16' }));
    expect(steps).to.deep.equal([
      'starting the upgrade from etcd 3.4.23 to 3.5.16',
      'checking that etcd 3.5.16 runs on etcd-a, etcd-b and etcd-c',
      'taking a backup before the upgrade',
      'the backup before the upgrade is backup-1',
      'restarting etcd-b on etcd 3.5.16',
      'etcd-b serves on etcd 3.5.16',
      'restarting etcd-c on etcd 3.5.16',
      'etcd-c serves on etcd 3.5.16',
      "moving etcd's leadership from etcd-a to etcd-b",
      'restarting etcd-a on etcd 3.5.16',
      'etcd-a serves on etcd 3.5.16',
      'etcd has yet to raise its cluster version to 3.5',
      'every member runs etcd 3.5.16',
    ]);
    expect(versionsOf(story), "in the spec's spelling").to.equal('v3.5.16 v3.5.16 v3.5.16');
    expect(story.lastOutcome).to.include({ kind: 'upgrade', result: 'done' });
    expect(plan(story).kind).to.equal('pass');
  });

  it('goes to 3.7 through the minimum patches, and waits for the cluster version between hops', () => {
    const { steps } = play(on('3.5.19').wants({ etcdVersion: '3.7.1' }));
    expect(restartsOf(steps)).to.deep.equal(
      ['3.5.30', '3.6.14', '3.7.1'].flatMap((each) => [each, each, each]),
    );
    expect(steps.join('\n')).to.match(
      /3\.7\.1 runs on[^]*backup[^]*version to 3\.6\nchecking the data .* 3\.7\nrestarting \S+ on etcd 3\.7\.1/,
    );
  });

  it("takes a binary's own word for its patch", () => {
    const linked = on('3.5.16').with(({ daemons }) =>
      daemons.forEach(({ report }) => (report.probe.status.version = '3.5.30')),
    );
    expect(proposeUpgrade(linked, '3.6.5').steps.join()).not.to.include('3.5.30');
  });

  it('is refused with its path where no host has the minimum patch', () => {
    for (const from of ['3.5.19', '3.4.23']) {
      const story = on(from).binaries([from, '3.5.19', '3.6.5']);
      const reason = `etcd 3.5.26 or a later 3.5 is not installed on etcd-a, etcd-b and etcd-c; the path is ${from} → 3.5.26 → 3.6.5`;
      expect(() => proposeUpgrade(story, '3.6.5')).to.throw(reason);
      expect(waitOf(plan(story.wants({ etcdVersion: '3.6.5' })))).to.include(reason);
    }
  });

  it('names the host that lacks the new binary, or the current one', () => {
    const story = on('3.4.23').wants({ etcdVersion: '3.5.16' });
    expect(waitOf(plan(story.binaries(['3.4.23'], 'etcd-c')))).to.include(
      '3.5.16 is not installed on etcd-c',
    );
    expect(waitOf(plan(story.binaries(['3.5.16'], 'etcd-c')))).to.include(
      '3.4.23 is no longer installed on etcd-c',
    );
  });

  it('stops nobody while its backup fails', () => {
    const { story } = play(on('3.4.23').wants({ etcdVersion: '3.5.16' }), /runs on every host/);
    const job = { id: `${story.of('upgrade').id}/backup`, message: 'denied', endedMs: story.nowMs };
    expect(waitOf(plan(withJob(story, 'etcd-a', { ...job, state: 'failed' })))).to.include('failed: denied');
  });

  it('keeps both survivors running while a member is down, and lists what waits', () => {
    const stale = on('3.4.23').where('etcd-b', ({ process }) => (process.settingsStale = true));
    const story = stale.down('etcd-c').wants({ etcdVersion: '3.5.16' });
    const { pending } = statusOf(story, plan(story), 'etcd-a');
    expect(waitOf(plan(story))).to.include('etcd-c');
    expect(pending.map(({ kind }) => kind)).to.deep.equal(['upgrade', 'settings']);
    for (const { reason } of pending) expect(reason).to.include('no other voter may stop; etcd-c');
  });

  it('waits for the restarted member to serve and catch up', () => {
    expect(waitOf(plan(after('etcd-b').failing('etcd-b')))).to.include('etcd-b is restarting on etcd 3.5.16');
    expect(waitOf(plan(play(after('etcd-b').behind('etcd-b', 5000)).story))).to.include(
      'etcd-b must catch up',
    );
  });

  it('does not give "serving" as the reason for a wait', () => {
    const busy = (story: Story) => story.where('etcd-b', (report) => (report.busy = true));
    expect(waitOf(plan(busy(after('etcd-b'))))).to.equal('etcd-b is restarting on etcd 3.5.16');
    const { story } = play(after('etcd-b'), /^etcd-b serves/);
    expect(waitOf(plan(busy(story)))).to.include('etcd-b: still carrying out an order');
  });

  it('says why a member cannot give the cluster version', () => {
    const mute = play(after('etcd-a'), /^etcd-a serves/).story.where('etcd-b', ({ probe }) =>
      Object.assign(probe, { versions: undefined, error: 'ECONNREFUSED 127.0.0.1:2385' }),
    );
    expect(waitOf(plan(mute))).to.include(
      'version to 3.5; etcd-b cannot ask it: ECONNREFUSED 127.0.0.1:2385',
    );
  });

  it('leaves room for repair, and goes on after it', () => {
    const { story, steps } = play(after('etcd-b').wiped('etcd-c').binaries(INSTALLED), /etcd-c is a voter/);
    expect(steps).to.include('starting etcd 3.4.23 on etcd-c');
    expect(versionsOf(play(clusterAt(story.binaries(INSTALLED), 4)).story)).to.equal('3.5.16 3.5.16 3.5.16');
  });

  it('shows in the status with its warning, and lets no host be stopped beside it', () => {
    const story = after('etcd-b');
    const { members, operation, warnings } = statusOf(story, plan(story), 'etcd-a');
    expect(warnings.join()).to.include('3.5.16 has known faults');
    expect(operation).to.include({ kind: 'upgrade', phase: 'rolling', cancellable: true });
    for (const { cannotStopReason } of members)
      expect(cannotStopReason).to.include('may stop another member');
  });

  it('of a lone member says that it is an outage, and is not taken for lost quorum', () => {
    expect(proposeUpgrade(on('3.4.23', 1), '3.5.30').warnings[0]).to.include('each restart is an outage');
    expect(waitOf(plan(after('etcd-a', 1).failing('etcd-a'))))
      .to.include('is restarting')
      .and.not.include('recover');
  });

  it('shows each step in its plan, and has none for the running version', () => {
    expect(proposeUpgrade(on('3.3.15'), '3.5.30').steps).to.deep.equal([
      'set the spec to etcd 3.5.30',
      'check that etcd 3.4.23 and 3.5.30 can run on every host',
      'take a backup',
      'restart etcd-b on etcd 3.4.23, and wait until it has caught up',
      'restart etcd-c on etcd 3.4.23, and wait until it has caught up',
      "move etcd's leadership away from etcd-a",
      'restart etcd-a on etcd 3.4.23, and wait until it has caught up',
      "wait for etcd's cluster version to rise to 3.4",
      'restart etcd-a, etcd-b and etcd-c on etcd 3.5.30, one at a time and the etcd leader last',
      "wait for etcd's cluster version to rise to 3.5",
    ]);
    expect(proposeUpgrade(on('3.5.30'), 'v3.5.30').action).to.equal(undefined);
    expect(() => proposeUpgrade(after('etcd-b'), '3.5.30')).to.throw('is under way');
    for (const version of ['3.5.0', '3.5.2', '3.2.21', '3.5', '../x'])
      expect(() => proposeUpgrade(on('3.4.23'), version))
        .to.throw()
        .with.property('code', 'usage');
  });

  it('follows a spec that changes under it', () => {
    const { story, steps } = play(after('etcd-b').wants({ etcdVersion: '3.5.30' }));
    expect(steps[0]).to.include('the spec now asks for 3.5.30');
    expect(versionsOf(story)).to.equal('3.5.30 3.5.30 3.5.30');
  });

  it('is cancelled by rolling back, until the last member has moved', () => {
    const { story } = play(accept(after('etcd-c'), proposeCancel(after('etcd-c'))));
    expect(versionsOf(story)).to.equal('3.4.23 3.4.23 3.4.23');
    expect(story.lastOutcome).to.include({
      id: after('etcd-c').of('upgrade').id,
      result: 'cancelled',
    });
    expect(() => proposeCancel(after('etcd-a'))).to.throw('every member has left etcd 3.4.23');
  });

  it('that is cancelled in a later hop stays on the one before', () => {
    const { story } = play(on('3.3.15').wants({ etcdVersion: '3.5.16' }), /^restarting .* 3.5.16/);
    expect(versionsOf(play(accept(story, proposeCancel(story))).story)).to.equal('3.4.23 3.4.23 3.4.23');
  });
});

describe('the data, before 3.6 and 3.7', () => {
  const checking = (from = '3.5.30', to = '3.6.14') => {
    const { story } = play(on(from).wants({ etcdVersion: to }), /^the backup before/);
    const { orders } = actionOf(plan(story));
    const ids = Object.fromEntries(orders.map(({ to: name, order }) => [name, order.id]));
    const done = orders.reduce((each, { to: name }) => withJob(each, name, { id: ids[name] }), story);
    const job = (name, more) =>
      withJob(
        done.where(name, (report) => (report.jobs = [])),
        name,
        { id: ids[name], ...more },
      );
    return { story, done, job };
  };

  it('is checked on every member before the first stops, and the plan says so', () => {
    for (const [from, to] of [
      ['3.5.30', '3.6.14'],
      ['3.6.14', '3.7.1'],
    ]) {
      const { story, done, job } = checking(from, to);
      expect(ordersOf(plan(story))).to.deep.equal(['a', 'b', 'c'].map((each) => `ready-data → etcd-${each}`));
      expect(waitOf(plan(job('etcd-a', { state: 'running', message: 'padding' })))).to.equal(
        'etcd-a is padding',
      );
      expect(ordersOf(plan(done))).to.deep.equal(['restart → etcd-b']);
      expect(proposeUpgrade(on(from), to).steps.join()).to.include(`data suits ${to.slice(0, 3)}`);
    }
    expect(play(on('3.6.5').wants({ etcdVersion: '3.6.14' })).steps.join()).not.to.include('the data');
  });

  it('stops the upgrade, with every member as it was, where only the operator can help', () => {
    const { story, steps } = play(
      checking().job('etcd-c', { result: { obstacle: 'it has v2 keys', hint: 'delete them' } }),
    );
    expect(steps).to.deep.equal(['the upgrade to etcd 3.6.14 stopped: on etcd-c, it has v2 keys']);
    expect(story.lastOutcome.advice[0]).to.equal('delete them');
  });

  it('is checked again after an error, which the status shows meanwhile', () => {
    const { story, job } = checking();
    const failed = job('etcd-c', { state: 'failed', message: 'no leader', endedMs: story.nowMs });
    expect(waitOf(plan(failed))).to.include('etcd-c is not ready for etcd 3.6: no leader');
    const rested = failed.where('etcd-c', (report) => (report.wallMs += 5000));
    expect(ordersOf(plan(rested))).to.deep.equal(['ready-data → etcd-c']);
  });

  it('is checked once changed settings are in force', () => {
    const stale = checking().story.where('etcd-b', ({ process }) => (process.settingsStale = true));
    expect(plan(stale).reason).to.include('whose settings have changed');
  });
});

describe('a member that fails on the new version', () => {
  it('goes back and holds the roll, until the operator asks again', () => {
    const { story, steps } = play(after('etcd-c').failing('etcd-c', 'bad flag', 3));
    expect(steps.at(-1)).to.include('etcd-c failed on etcd 3.5.16 (bad flag), and is back on 3.4.23');
    expect(story.lastOutcome.result).to.equal('failed');
    expect(versionsOf(story)).to.equal('3.4.23 3.5.16 3.4.23');
    expect(waitOf(plan(story))).to.include('upgrade 3.5.16` tries again');
    expect(versionsOf(play(accept(story, proposeUpgrade(story, '3.5.16'))).story)).to.equal(
      '3.5.16 3.5.16 3.5.16',
    );
    expect(versionsOf(play(story.wants({ etcdVersion: '3.4.23' })).story)).to.equal('3.4.23 3.4.23 3.4.23');
  });

  it('goes back with no quorum, where it is the only one', () => {
    const { story } = play(after('etcd-a', 1).failing('etcd-a', 'bad flag', 3));
    expect(versionsOf(story)).to.equal('3.4.23');
  });

  it('goes back if it runs and never serves, counting from the last start of its daemon', () => {
    const hung = after('etcd-b')
      .where('etcd-b', (report) => (report.probe = { serving: false }))
      .later(180_000);
    expect(play(hung).steps[0]).to.include('did not serve within 2m');
    expect(play(hung.where('etcd-b', (report) => (report.incarnation = 'rebooted'))).steps).to.deep.equal([]);
  });

  it('stays where it is once the cluster version has risen', () => {
    const { story, steps } = play(clusterAt(after('etcd-a'), 5).failing('etcd-a', 'bad flag', 3));
    expect(versionsOf(story)).to.equal('3.5.16 3.5.16 3.5.16');
    expect(steps.at(-1)).to.include('no longer suits 3.4.23');
    expect(story.lastOutcome.advice.join()).to.include('member replace etcd-a').and.include('backup-1');
  });

  it('returns to the new version if etcd refuses to go back', () => {
    const back = play(after('etcd-a', 1).failing('etcd-a', 'bad flag', 3), /^taking etcd-a back/).story;
    const { story } = play(back.failing('etcd-a', 'cluster cannot be downgraded'));
    expect(versionsOf(story)).to.equal('3.5.16');
    expect(story.lastOutcome.result).to.equal('failed');
  });

  it('is not taken back after a restore has replaced its data', () => {
    const restored = after('etcd-b')
      .recorded({ token: 'restored', epoch: 2 })
      .with(({ daemons }) => {
        for (const { report } of daemons) report.disk.token = 'restored';
      });
    expect(play(restored.failing('etcd-b', 'bad flag', 3)).steps).to.deep.equal([]);
  });
});

describe('a restore or a recover', () => {
  const wiped = (story: Story, letters: string) =>
    hosts(letters)
      .reduce((each, name) => each.wiped(name), story)
      .binaries(INSTALLED);
  const versionsFor = (story: Story) =>
    [recovering(wiped(story, 'ac')), restoring(story), restoring(wiped(story, 'abc'))].map(
      ({ operation }) => operation.etcdVersion,
    );

  it('runs the version that the members last ran, after an upgrade that failed or while one runs', () => {
    const second = play(
      on('3.4.23').wants({ etcdVersion: '3.6.14' }),
      /^restarting etcd-b on etcd 3.6/,
    ).story;
    for (const [moved, version] of [
      [after('etcd-b'), '3.4.23'],
      [second, '3.5.30'],
    ]) {
      expect(versionsFor(moved)).to.eql([version, version, version]);
      const { story } = play(moved.failing('etcd-b', 'bad flag', 3));
      expect(story.lastOutcome.result).to.equal('failed');
      expect(versionsFor(story)).to.eql([version, version, version]);
    }
  });

  it('leaves the version that a lone member is stranded on', () => {
    const back = play(after('etcd-a', 1).failing('etcd-a', 'bad flag', 3), /^taking etcd-a back/).story;
    const returned = play(back.failing('etcd-a', 'cluster cannot be downgraded'), /returns to/).story;
    const { story } = play(returned.failing('etcd-a', 'bad flag', 3));
    expect([versionsOf(story), restoring(story).operation.etcdVersion]).to.eql(['3.5.16', '3.4.23']);
  });

  it('differ where the spec has only just changed: a restore follows it', () => {
    expect(versionsFor(on('3.4.23').wants({ etcdVersion: 'v3.5.16' }))).to.eql([
      '3.4.23',
      'v3.5.16',
      'v3.5.16',
    ]);
  });
});

describe('a downgrade', () => {
  it('rolls within a minor version', () => {
    const { steps } = play(on('3.5.30').wants({ etcdVersion: '3.5.16' }));
    expect(restartsOf(steps)).to.deep.equal(['3.5.16', '3.5.16', '3.5.16']);
  });

  it("from 3.7 to 3.5 uses etcd's API before each hop", () => {
    const { story, steps } = play(on('3.7.1').wants({ etcdVersion: '3.5.30' }));
    expect(steps.join('\n')).to.match(
      /backup-1\n.*prepare its data for 3\.6\n[^]*serves on etcd 3\.6\.14\nending an earlier downgrade in etcd\n.*prepare its data for 3\.5\n/,
    );
    expect(versionsOf(story)).to.equal('3.5.30 3.5.30 3.5.30');
  });

  it('from 3.6 ends with a backup, and says so if that fails', () => {
    const start = on('3.6.14').wants({ etcdVersion: '3.5.30' });
    expect(play(start).steps.slice(-2)).to.deep.equal([
      'taking a backup before the end of the downgrade',
      'every member runs etcd 3.5.30',
    ]);
    const { story } = play(start, /^etcd-a serves/);
    const job = { id: `${story.of('upgrade').id}/end/backup`, message: 'denied', endedMs: story.nowMs };
    const { lastOutcome } = play(withJob(story, 'etcd-a', { ...job, state: 'failed' })).story;
    expect(lastOutcome.result).to.equal('done');
    expect(lastOutcome.advice[0]).to.include('no backup of etcd 3.5.30 exists yet (denied)');
  });

  describe('that loses a disk', () => {
    const losing = (name: string) =>
      play(on('3.6.14').wants({ etcdVersion: '3.5.30' }), /^etcd-b serves/)
        .story.wiped(name)
        .binaries(INSTALLED);

    it("has the joiner run the etcd leader's version, whose log it replays", () => {
      expect(play(losing('etcd-c'), /is a voter/).steps).to.include('starting etcd 3.6.14 on etcd-c');
    });

    it('is enabled again after the join, where no older member is left to hold the cluster version down', () => {
      const joined = play(losing('etcd-b'), /is a voter/)
        .story.binaries(INSTALLED)
        .runs('etcd-b', '3.6.14');
      const { story, steps } = play(clusterAt(joined, 5));
      expect(steps.slice(0, 3)).to.deep.equal([
        'etcd has yet to raise its cluster version to 3.6, from where it can go back',
        'telling etcd to prepare its data for 3.5',
        'restarting etcd-b on etcd 3.5.30',
      ]);
      expect(versionsOf(story)).to.equal('3.5.30 3.5.30 3.5.30');
    });

    it('shows the error of a join that fails', () => {
      const entered = play(losing('etcd-c').spare('etcd-c').binaries(INSTALLED), /^starting etcd/).story;
      const { story } = play(entered.failing('etcd-c', 'incompatible', 4), /did not join/);
      const blank = clusterAt(story.spare('etcd-c').binaries(INSTALLED), 5);
      const { waitingFor, advice } = statusOf(blank, plan(blank), 'etcd-a');
      expect(waitingFor).to.include('etcd-c could not join: etcd fails: incompatible');
      expect(advice.join()).to.include('tries again within 1m');
    });
  });

  it("stops nobody before every member's data has been rewritten", () => {
    const { story } = play(on('3.6.5').wants({ etcdVersion: '3.5.30' }), /prepare its data/);
    expect(waitOf(plan(clusterAt(story, 5, 6, true)))).to.include('yet to confirm');
    expect(ordersOf(plan(clusterAt(story, 5, 5, true)))).to.deep.equal(['restart → etcd-b']);
  });

  it('from 3.5 to 3.4 becomes a copy, which is not repeated once it has been cancelled', () => {
    const proposal = proposeUpgrade(on('3.5.16'), '3.4.23');
    expect(proposal.warnings[0]).to.include('clients are not served during the copy');
    const { story, steps } = play(accept(on('3.5.16'), proposal), /clients are shut out/);
    expect(restartsOf(steps)).to.deep.equal([]);
    expect(story.operation).to.include({ purpose: 'downgrade', id: proposal.operationId });
    expect(waitOf(plan(accept(story, proposeCancel(story))))).to.include('upgrade 3.5.16` goes back');
  });

  it('stops before the copy for v2 keys, and names the version that it has reached', () => {
    const { story } = play(on('3.6.14').wants({ etcdVersion: '3.4.23' }), /^checking the data .* 3\.4/);
    expect(story.operation, 'the copy').to.equal(undefined);
    const found = story.where('etcd-c', ({ jobs }) => (jobs.at(-1).result = { obstacle: 'it has v2 keys' }));
    const { operation, lastOutcome } = play(found).story;
    expect([operation, lastOutcome.message]).to.eql([
      undefined,
      'the downgrade to etcd 3.4.23 stopped: on etcd-c, it has v2 keys',
    ]);
    expect(lastOutcome.advice).to.include(
      '`etcd-manager-ctl upgrade 3.5.30` stays on the version that now runs',
    );
  });

  it('waits with the copy for a host that has a seat and lacks the version', () => {
    const short = on('3.5.16').unlisted('etcd-c').spare('etcd-c').binaries([], 'etcd-c');
    const { story } = play(short.wants({ etcdVersion: '3.4.23' }));
    expect(waitOf(plan(story))).to.include('etcd 3.4.23 is missing on etcd-c');
  });

  it('is never an outage as the way back from a cancelled upgrade', () => {
    const cancelled = accept(after('etcd-c'), proposeCancel(after('etcd-c')));
    const { story } = play(clusterAt(cancelled.runs('etcd-a', '3.5.16'), 5));
    expect(story.operation).to.equal(undefined);
    expect(story.lastOutcome.message).to.include('going back takes an outage');
  });

  it('that is cancelled is called off in etcd too', () => {
    const { story } = play(on('3.6.5').wants({ etcdVersion: '3.5.30' }), /prepare its data/);
    const cancelled = accept(story, proposeCancel(story)).later(10_000);
    expect(ordersOf(plan(cancelled))).to.deep.equal(['end-downgrade → etcd-a']);
  });
});

describe('a downgrade that etcd has been told of', () => {
  const told = () => play(on('3.7.1').wants({ etcdVersion: '3.6.14' }), /^telling etcd to prepare/).story;

  it('is called off when it is cancelled, even before the cluster version has fallen', () => {
    const unchanged = clusterAt(told(), 7);
    const { story, steps } = play(accept(unchanged, proposeCancel(unchanged)));
    expect(steps).to.deep.equal([
      'telling etcd to expect no downgrade',
      'the change of version was cancelled, and every member runs etcd 3.7.1',
    ]);
    expect(story.record.expectedDowngrade).to.equal(undefined);
  });

  it('is forgotten once every member is on the older version', () => {
    const { story, steps } = play(told());
    expect(steps.join()).to.not.include('expect no downgrade');
    expect(story.record.expectedDowngrade).to.equal(undefined);
  });
});
