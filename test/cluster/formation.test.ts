import { expect } from 'chai';
import { no, unknown, yes } from '../../src/cluster/known.js';
import { plan, weigh } from '../../src/cluster/planner.js';
import { actionOf, blankHosts, ordersOf, threeVoters, waitOf, type Story } from './story.js';

describe('forming a cluster', () => {
  it('writes the record before anything starts', () => {
    const { record, operations, orders } = actionOf(plan(blankHosts()));
    expect(orders).to.equal(undefined);
    expect(operations.form.kind).to.equal('form');
    expect(record.voters.map(({ diskId }) => diskId)).to.eql(['disk-etcd-a', 'disk-etcd-b', 'disk-etcd-c']);
  });

  it('takes the lowest names, and leaves the rest as spares', () => {
    const { record } = actionOf(plan(blankHosts(5).wants({ memberCount: 3 })));
    expect(record.voters.map(({ name }) => name)).to.eql(['etcd-a', 'etcd-b', 'etcd-c']);
  });

  it('advises checking the CAs of a silent daemon, which may be running with those of another init', () => {
    expect(JSON.stringify(plan(blankHosts().down('etcd-c')))).to.include('etcd-c with the same CAs');
  });

  const unlisted = blankHosts().with((story) =>
    Object.assign(story, { expectedNames: [], expectedDoubt: 'throttled' }),
  );

  it('takes no request while it is unknown who the members are, unless a record names them', () => {
    const ask = (story) => weigh(story, () => ({ summary: 'fine' }), { dryRun: true, askedMs: 0 });
    expect(() => ask(unlisted)).to.throw('the members are unknown');
    const running = threeVoters().with((story) => (story.expectedDoubt = 'throttled'));
    expect([ask(running).summary, plan(running)]).to.eql(['fine', plan(threeVoters())]);
  });

  describe('is refused', () => {
    const blank = blankHosts();
    const cases: [string, Story, string][] = [
      ['while one expected daemon is silent', blank.down('etcd-c'), 'etcd-c: its daemon does not answer'],
      ['while a would-be spare is silent', blankHosts(4).wants({ memberCount: 3 }).down('etcd-d'), 'etcd-d'],
      [
        'while a disk cannot be read',
        blank.where('etcd-b', (report) => (report.disk = { holds: 'unknown', reason: 'I/O error' })),
        'etcd-b: I/O error',
      ],
      [
        'where data was set aside',
        blank.where('etcd-b', ({ disk }) => Object.assign(disk, { pristine: false })),
        'set aside on etcd-b',
      ],
      [
        'where a blank disk has a copy of a record',
        blank.where(
          'etcd-b',
          (report) => (report.record = { clusterUid: 'x', epoch: 1, term: 1, serial: 1 }),
        ),
        'etcd-b',
      ],
      [
        'where one member has data',
        threeVoters().wiped('etcd-a').wiped('etcd-b').unrecorded().stored({ marker: no }),
        'the data on etcd-c',
      ],
      ['where a daemon that nobody expects has data', blank.member('etcd-d'), 'etcd-d'],
      ['where the marker stands', blank.stored({ marker: yes(true) }), 'shows that a cluster existed'],
      ['where there is a backup', blank.stored({ newestBackup: yes('2026-b') }), 'restore 2026-b'],
      ['where backups cannot be listed', blank.stored({ newestBackup: unknown('denied') }), 'denied'],
      ['where the marker cannot be read', blank.stored({ marker: unknown('denied') }), 'denied'],
      ['where the record cannot be read', blank.stored({ record: unknown('denied') }), 'denied'],
      ['where the spec cannot be read', blank.stored({ spec: unknown('bad JSON') }), 'bad JSON'],
      ['while the cloud has not listed the volumes', unlisted, 'listed their volumes: throttled'],
      ['without a spec', blank.stored({ spec: no }), 'configure-cluster'],
      ['with a version that corrupts data', blank.wants({ etcdVersion: '3.5.1' }), 'can corrupt data'],
      ['with fewer daemons than members', blank.wants({ memberCount: 5 }), 'asks for 5 members'],
      ['while a binary is missing', blank.binaries([], 'etcd-c'), '3.5.16 is missing on etcd-c'],
      ['and says where a binary goes', blank.binaries([], 'etcd-c'), 'in /opt/etcd-v3.5.16/'],
      ['while paused', blank.stored({ paused: yes(true) }), 'resume'],
      [
        'where there is a record, though every disk is blank',
        threeVoters().wiped('etcd-a').wiped('etcd-b').wiped('etcd-c'),
        'restore latest',
      ],
    ];
    for (const [when, cluster, says] of cases) it(when, () => expect(waitOf(plan(cluster))).to.include(says));
  });

  describe('once it is in the record', () => {
    const recorded = blankHosts().after(plan(blankHosts()));
    const marked = recorded.stored({ marker: yes(true) });

    it('writes the marker before any etcd starts', () => {
      expect(actionOf(plan(recorded)).store).to.eql([{ kind: 'write-marker' }]);
      expect(ordersOf(plan(marked))).to.eql(['enter → etcd-a', 'enter → etcd-b', 'enter → etcd-c']);
    });

    it('never starts a founder on another disk than the recorded one', () => {
      expect(ordersOf(plan(marked.wiped('etcd-b')))).to.eql(['enter → etcd-a', 'enter → etcd-c']);
    });

    it('ends when a quorum serves', () => {
      const serving = marked.recorded({ token: 'token' }).member('etcd-a').member('etcd-b').member('etcd-c');
      expect(actionOf(plan(serving))).to.eql({ operations: { form: undefined } });
    });
  });
});
