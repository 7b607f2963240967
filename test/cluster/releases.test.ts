import { expect } from 'chai';
import { chooseBackupDaemon } from '../../src/cluster/backup-duty.js';
import { proposeRecover } from '../../src/cluster/operations/restore/request.js';
import { fencedOrderSchema } from '../../src/cluster/order.js';
import { plan, weigh } from '../../src/cluster/planner.js';
import { PROTOCOL_LEVEL } from '../../src/cluster/releases.js';
import { reportSchema } from '../../src/cluster/report.js';
import { statusOf } from '../../src/cluster/status.js';
import { parseExactly, parseJson, toJson } from '../../src/runtime/json.js';
import { restoreOf } from './restore-play.js';
import { NOW_MS } from './story-reports.js';
import { ordersOf, threeVoters, voters, waitOf, withJob, type Story } from './story.js';

const older = (story: Story, ...names: string[]) =>
  names.reduce(
    (each, name) =>
      each.where(name, (report) => {
        delete report.level;
        report.host.daemonVersion = '0.1.0';
      }),
    story,
  );
/** The first release wrote the record, and a newer daemon has just been elected. */
const updating = () => threeVoters().recorded({ writerLevel: 1, leader: 'etcd-b' });
const ASKING = { dryRun: false, askedMs: NOW_MS };

describe('daemons of different releases', () => {
  it('write nothing while an older voter answers, and say what waits', () => {
    const story = older(updating(), 'etcd-c');
    expect(waitOf(plan(story)))
      .to.include('wait for a newer etcd-manager on etcd-c (0.1.0)')
      .and.include('SIGUSR2');
    expect(() => weigh(story, (seen) => restoreOf(seen as Story), ASKING)).to.throw('etcd-c (0.1.0)');
    const { health, warnings, members } = statusOf(story, plan(story), 'etcd-a');
    expect(health).to.equal('healthy');
    expect(warnings.join()).to.include(
      'etcd-a and etcd-b (1.0.0), etcd-c (0.1.0); etcd serves and backups go on',
    );
    expect(members.map(({ daemonVersion }) => daemonVersion)).to.eql(['1.0.0', '1.0.0', '0.1.0']);
  });

  it('never wait for the release of a dead host or of a spare', () => {
    const dead = older(updating(), 'etcd-c').down('etcd-c');
    expect(plan(dead).kind).to.equal('act');
    expect(weigh(dead, (seen) => restoreOf(seen as Story), ASKING).action.operations).to.have.keys('restore');
    const lone = dead.down('etcd-b');
    const recover = (seen) => proposeRecover(seen, { lost: ['etcd-b', 'etcd-c'] });
    expect(weigh(lone, recover, ASKING).action.operations).to.have.keys('restore');
    expect(plan(older(updating().spare('etcd-d'), 'etcd-d')).kind).to.equal('act');
  });

  it('repair others beside an older daemon that has come back, and give it neither orders nor the backups', () => {
    const story = older(voters(5), 'etcd-c');
    expect(ordersOf(plan(story.wiped('etcd-e')))).to.eql(['remove-member → etcd-a']);
    const stale = story.where('etcd-c', ({ process }) => (process.settingsStale = true));
    expect(waitOf(plan(stale))).to.include('etcd-c (0.1.0)');
    expect(chooseBackupDaemon(story, 'etcd-c')).to.equal('etcd-a');
    expect(chooseBackupDaemon(older(updating(), 'etcd-c'), 'etcd-c')).to.equal('etcd-c');
    const short = older(voters(2).spare('etcd-c').wants({ memberCount: 3 }), 'etcd-c');
    expect(waitOf(plan(short))).to.include('etcd-c runs etcd-manager 0.1.0, which is too old');
  });

  it('warn of an older daemon that has come back with the data of an earlier epoch', () => {
    const warningsOf = (story: Story) => statusOf(story, plan(story), 'etcd-a').warnings.join();
    const story = older(threeVoters(), 'etcd-c').recorded({ retiredTokens: ['earlier'] });
    expect(warningsOf(story)).not.to.include('earlier epoch');
    const returned = story.where('etcd-c', ({ disk }) => (disk.token = 'earlier'));
    expect(warningsOf(returned)).to.include('clients of etcd-c may get the data of an earlier epoch');
  });

  it('do not say that etcd serves while no member does', () => {
    const story = older(updating(), 'etcd-c').failing('etcd-a').failing('etcd-b').failing('etcd-c');
    const warnings = statusOf(story, plan(story), 'etcd-a').warnings.join();
    expect(warnings).to.include('changes wait for the update of etcd-c').and.not.include('etcd serves');
  });

  it('never write a record that needs a newer writer', () => {
    const story = threeVoters().recorded({ writerLevel: PROTOCOL_LEVEL + 1 });
    expect(waitOf(plan(story.wiped('etcd-c')))).to.include('a newer release');
    expect(() => weigh(story, (seen) => restoreOf(seen as Story), ASKING)).to.throw('a newer release');
  });

  it('refuse an order with a guard or a kind that they do not know', () => {
    const fenced = { fence: { term: 1, step: 1 }, expects: { incarnation: 'run' }, order: { kind: 'leave' } };
    const read = (value) => () => parseExactly(fencedOrderSchema, value, 'the order');
    expect(read(fenced)()).to.eql(fenced);
    for (const change of [
      { order: { kind: 'leave', onlyIfEmpty: true } },
      { order: { kind: 'novel' } },
      { expects: { incarnation: 'run', zone: 'a' } },
      { deadline: 5 },
    ])
      expect(read({ ...fenced, ...change })).to.throw('does not know');
  });

  it('hear a voter whose report has new fields, or a new value in place of any word', () => {
    const span = { revision: 1n, timeMs: 0 };
    const report = withJob(threeVoters(), 'etcd-a', { id: 'job' }).where('etcd-a', ({ host, probe }) => {
      probe.status.alarms = [{ memberId: 1n, type: 'NOSPACE' }];
      host.certificates = [{ path: 'ca.crt', kind: 'ca', notAfterMs: 1 }];
      host.formerSource = { id: 'import', checkedRevision: 1n, copy: 'used' };
      const gaps = [{ first: 1n, last: 2n, cause: 'missing', closed: true } as const];
      host.journal = { intervalMs: 1, restorable: { from: span, to: span }, gaps, lagRevisions: 0n };
    }).daemons[0].report;
    const text = toJson({ ...report, novel: true });
    const words = [...text.matchAll(/(?<=:")[a-z][^"]*(?=")/gi)];
    expect(words.map(String)).to.include.members([
      'member',
      'running',
      'NOSPACE',
      'done',
      'ca',
      'missing',
      'used',
    ]);
    for (const { 0: word, index } of words) {
      const changed = `${text.slice(0, index)}novel${text.slice(index + word.length)}`;
      expect(parseJson(reportSchema, changed, word).probe.serving, word).to.equal(true);
    }
  });
});
