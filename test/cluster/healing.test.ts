import { expect } from 'chai';
import { proposeRecover, proposeRestore } from '../../src/cluster/operations/restore/request.js';
import { proposeReplacement } from '../../src/cluster/operations/replace/steps.js';
import { plan } from '../../src/cluster/planner.js';
import { statusOf } from '../../src/cluster/status.js';
import { operationOf, play, recovering, restoreOf, without } from './restore-play.js';
import {
  actionOf,
  begunBy,
  idOf,
  NOW_MS,
  ordersOf,
  step,
  threeVoters,
  TOKEN,
  voters,
  waitOf,
  withJob,
  type Story,
} from './story.js';

const HOUR_MS = 3_600_000;
const ALARM = { memberId: 0n, type: 'CORRUPT' };

const damaged = (story: Story, name: string, more = {}) =>
  story
    .where(name, (report) => {
      Object.assign(report.disk, { damage: 'its log is cut short', ...more });
      report.process.phase = 'stopped';
      report.probe = { serving: false };
    })
    .with(({ daemons }) => (daemons.find((each) => each.name === name).missedForMs = 500));

const full = (story: Story, name: string) =>
  story.where(name, ({ host }) => {
    host.space = { quotaBytes: 2e9, defragThresholdBytes: 0, disk: { sizeBytes: 1e9, freeBytes: 0 } };
  });

const alarmed = (story: Story, alarms: object[]) =>
  story.with(({ daemons }) =>
    daemons.forEach(({ report }) => Object.assign(report.probe.status ?? {}, { alarms })),
  );

/** The comparison that is due, in which those who are asked give these hashes. */
function compare(story: Story, ...hashes: string[]): Story {
  const { orders } = actionOf(plan(story));
  expect(orders.map(({ order }) => order.type)).to.eql(hashes.map(() => 'hash'));
  const answered = orders.reduce(
    (each, { to, order }, at) =>
      withJob(each, to, { id: order.id, result: { hash: hashes[at], compacted: '1' } }),
    step(story),
  );
  return step(answered).with(({ daemons }) => daemons.forEach(({ report }) => report?.jobs.splice(0)));
}

const removalIn = (story: Story) => actionOf(plan(story)).orders[0].order;

describe('a damaged member', () => {
  const hurt = damaged(threeVoters(), 'etcd-c');

  it('is removed once the others are seen to agree, even with scheduled comparisons off', () => {
    expect(removalIn(compare(hurt, 'x', 'x'))).to.include({ kind: 'remove-member', id: idOf('etcd-c') });
  });

  it('is not removed on an agreement from before it stopped', () => {
    expect(ordersOf(plan(compare(hurt, 'x', 'x').later(HOUR_MS)))).to.eql(['hash → etcd-a', 'hash → etcd-b']);
  });

  it('stays while the others differ, or cannot be compared', () => {
    expect(waitOf(plan(compare(hurt, 'x', 'y')))).to.include('etcd-a and etcd-b differs too');
    expect(waitOf(plan(hurt.runs('etcd-b', '3.4.23')))).to.include('member replace etcd-c');
  });

  it('goes one at a time', () => {
    const two = compare(damaged(damaged(voters(5), 'etcd-d'), 'etcd-e'), 'x', 'x', 'x');
    expect(ordersOf(plan(two))).to.have.length(1);
    expect(removalIn(step(two).unlisted('etcd-d'))).to.include({ id: idOf('etcd-e') });
  });

  it('is replaced only once a day on one disk, though a removal that fails is tried again', () => {
    const noted = step(compare(hurt, 'x', 'x'));
    expect(removalIn(noted)).to.include({ kind: 'remove-member' });
    const again = noted.with(({ record }) => (record.hashes.healed[0].memberId = 99n));
    expect(waitOf(plan(again.later(HOUR_MS)))).to.match(
      /only once[^]*new, blank disk[^]*member replace etcd-c/,
    );
    expect(proposeReplacement(again, 'etcd-c').action).to.be.ok;
    expect(removalIn(compare(again.later(25 * HOUR_MS), 'x', 'x'))).to.include({ kind: 'remove-member' });
  });

  it('is named with its way out, also while an upgrade waits for it', () => {
    const healed = step(compare(hurt, 'x', 'x')).with(
      ({ record }) => (record.hashes.healed[0].memberId = 99n),
    );
    const upgrade = {
      id: 'up',
      kind: 'upgrade',
      startedMs: NOW_MS,
      from: '3.5.16',
      to: '3.5.30',
      checked: ['3.5.30'],
      moves: [],
      backup: 'b',
    };
    const upgrading = healed.wants({ etcdVersion: '3.5.30' }).recorded({ operations: [upgrade] });
    expect(waitOf(plan(upgrading))).to.match(/etcd-c: its data is damaged[^]*member replace etcd-c/);
  });

  it("takes the place of another member's replacement, which would wait for it for ever", () => {
    const healed = step(compare(hurt, 'x', 'x')).with(
      ({ record }) => (record.hashes.healed[0].memberId = 99n),
    );
    const [asked] = Object.values(proposeReplacement(threeVoters(), 'etcd-a').action.operations);
    const waiting = healed.recorded({ operations: [{ ...asked, backup: 'b' }] });
    expect(waitOf(plan(waiting))).to.include('member replace etcd-c');
    const { action } = proposeReplacement(waiting, 'etcd-c');
    expect(action.outcome).to.include({ id: asked.id, result: 'cancelled' });
    expect(action.operations.replace).to.include({ name: 'etcd-c' });
  });

  it('is not one that has a bad setting, a busy port or a full disk', () => {
    const failing = threeVoters().failing('etcd-c', 'bind: address already in use', 50);
    expect(waitOf(plan(failing))).to.include("fix the cause of etcd's error on etcd-c");
    const advice = waitOf(plan(full(threeVoters().failing('etcd-c', 'exit status 1', 50), 'etcd-c')));
    expect(advice).to.match(/its disk is full \(0 B of 1 GB free\)[^]*enlarge the volume of etcd-c/);
    expect(advice).not.to.include('member replace');
  });

  it('joins again as soon as its disk has room, and not before', () => {
    const blank = threeVoters().unlisted('etcd-c').spare('etcd-c');
    expect(waitOf(plan(full(blank, 'etcd-c')))).to.include('etcd-c cannot join: its disk is full');
    expect(begunBy(plan(blank)).kind).to.equal('join');
  });
});

describe('a CORRUPT alarm', () => {
  const pinned = (alarm) =>
    step(compare(compare(alarmed(threeVoters(), [alarm]), 'x', 'x', 'y'), 'x', 'x', 'y'));

  it('is cleared once the member that a majority pins it on has left, and only that once', () => {
    expect(removalIn(pinned(ALARM))).to.include({ kind: 'remove-member', id: idOf('etcd-c') });
    const left = pinned(ALARM).unlisted('etcd-c');
    expect(removalIn(left)).to.eql({ kind: 'disarm', alarms: [ALARM] });
    expect(ordersOf(plan(alarmed(step(alarmed(left, [])), [ALARM])))).to.eql(['leave → etcd-c']);
  });

  it("stays if the members agree, if no majority does, or if it is not etcd's own", () => {
    const raised = alarmed(threeVoters(), [ALARM]);
    expect(waitOf(plan(compare(raised, 'x', 'x', 'x')))).to.match(/data agrees[^]*alarm disarm/);
    expect(waitOf(plan(compare(raised, 'x', 'y', 'z')))).to.include('no majority');
    expect(ordersOf(plan(pinned({ ...ALARM, memberId: 77n }).unlisted('etcd-c')))).to.eql(['leave → etcd-c']);
  });
});

describe('the advice without a quorum', () => {
  const setAside = (story: Story, name: string) =>
    story
      .wiped(name)
      .where(name, ({ host }) => (host.setAside = [{ token: TOKEN, atMs: NOW_MS, sizeBytes: 1 }]));
  const commandsIn = (story: Story) =>
    statusOf(story, plan(story), 'etcd-a').advice.flatMap(
      (line) => /`etcd-manager-ctl (.*)`/.exec(line)?.[1] ?? [],
    );

  it('names only commands that are accepted, for every state of three voters', () => {
    const fates: Record<string, (story: Story, name: string) => Story> = {
      sound: (story) => story,
      down: (story, name) => story.down(name),
      wiped: (story, name) => story.wiped(name),
      failing: (story, name) => story.failing(name),
      'damaged log': (story, name) => damaged(story, name, { isDatabaseSound: true }),
      damaged,
      setAside,
    };
    const names = Object.keys(fates);
    let tried = 0;
    for (const a of names.filter((name) => name !== 'down'))
      for (const [b, c] of names.flatMap((b) => names.map((c) => [b, c]))) {
        if ([a, b, c].filter((fate) => fate === 'sound').length > 1) continue;
        const story = fates[c](fates[b](fates[a](threeVoters(), 'etcd-a'), 'etcd-b'), 'etcd-c');
        for (const command of commandsIn(story)) {
          const [verb, source] = command.split(' ');
          const lost = /--lost (\S+)/.exec(command)?.[1].split(',') ?? [];
          const { steps } =
            verb === 'recover'
              ? proposeRecover(story, { lost })
              : source === 'latest'
                ? restoreOf(story, lost.map((name) => name.at(-1)).join(''))
                : proposeRestore(story, { source: { setAside: source.replace('set-aside-', '') }, lost });
          expect(steps[0], `${a}, ${b}, ${c}: ${command}`).not.to.match(/^wait for/);
          tried += 1;
        }
      }
    expect(tried).to.be.above(300);
  });

  it('puts first what loses least', () => {
    expect(commandsIn(damaged(voters(1), 'etcd-a', { isDatabaseSound: true }))).to.eql([
      'recover',
      'restore latest',
    ]);
    expect(commandsIn(damaged(voters(1), 'etcd-a'))).to.eql(['restore latest']);
    expect(commandsIn(setAside(voters(1), 'etcd-a'))).to.eql([
      `restore set-aside-${TOKEN}`,
      'restore latest',
    ]);
    expect(waitOf(plan(setAside(voters(1), 'etcd-a')))).not.to.include('empty');
    expect(waitOf(plan(threeVoters().wiped('etcd-a').wiped('etcd-b').down('etcd-c')))).to.match(
      /\nbring etcd-c back/,
    );
  });

  it('puts data that was set aside long ago after the store, and recent data before it', () => {
    const [aside, latest] = [`restore set-aside-${TOKEN}`, 'restore latest'];
    const rejoined = damaged(threeVoters().wiped('etcd-a').wiped('etcd-b'), 'etcd-c').where(
      'etcd-c',
      ({ host }) => (host.setAside = [{ token: TOKEN, atMs: NOW_MS - 700 * HOUR_MS, sizeBytes: 1 }]),
    );
    expect(commandsIn(rejoined)).to.eql([latest, aside]);
    const backedUp = (takenMs: number) =>
      setAside(voters(1), 'etcd-a').where('etcd-a', ({ host }) => {
        const newest = { name: 'backup', takenMs, sizeBytes: 1 };
        host.backups = { intervalMs: HOUR_MS, newest, failures: 0, pruneErrors: [], pruneErrorCount: 0 };
      });
    expect(commandsIn(backedUp(NOW_MS + HOUR_MS))).to.eql([latest, aside]);
    expect(commandsIn(backedUp(NOW_MS - HOUR_MS))).to.eql([aside, latest]);
    expect(commandsIn(setAside(setAside(threeVoters(), 'etcd-a'), 'etcd-b'))).to.eql([
      'recover',
      aside,
      latest,
    ]);
  });

  it('is to stop the one member beside which the others refuse to start', () => {
    const refusal = 'found data inconsistency with peers';
    const story = threeVoters().failing('etcd-a', refusal).failing('etcd-c', refusal);
    expect(waitOf(plan(story))).to.include('\nstop the daemon on etcd-b,');
  });

  it('is no recovery while etcd serves behind silent daemons', () => {
    const story = without(threeVoters(), 'bc').with(({ daemons }) =>
      daemons.slice(1).forEach((each) => (each.etcdServes = true)),
    );
    expect(statusOf(story, plan(story), 'etcd-a').health).to.equal('degraded');
    expect(commandsIn(story)).to.eql([]);
  });
});

describe('a recover whose source fails', () => {
  const start = () => recovering(without(voters(5), 'cde'), 'cde');
  const FAILS = { state: 'failed', code: 'failed', message: 'a private etcd did not start' } as const;
  const adviceAfter = (endings) => play(start(), { endings }).story.lastOutcome.advice.at(-1);

  it('goes on with a survivor whose log is as long', () => {
    const { story, steps } = play(start(), { endings: { 'prepare etcd-a': FAILS } });
    expect(steps.join('\n')).to.include('going on with the data of etcd-b');
    expect(story.lastOutcome.result).to.equal('done');
  });

  it('asks again where the next one may lose more, and the status then names that command first', () => {
    const endings = { 'prepare etcd-a': FAILS, 'read-log etcd-b': { result: { index: '8999' } } };
    expect(adviceAfter(endings)).to.include('recover --from etcd-b');
    expect(waitOf(plan(play(start(), { endings }).story))).to.include('recover --from etcd-b');
    expect(adviceAfter({ 'read-log etcd-a': FAILS })).to.include('recover --from etcd-b');
    expect(adviceAfter({ 'prepare etcd-a': FAILS, 'prepare etcd-b': FAILS })).to.include('restore latest');
  });

  it('takes the database that a voter set aside when its log was gone, if the survivor is behind', () => {
    const story = threeVoters()
      .wiped('etcd-b')
      .wiped('etcd-c')
      .where('etcd-b', ({ host }) => (host.setAside = [{ token: TOKEN, atMs: NOW_MS, sizeBytes: 1 }]));
    const originWith = (index: string, from?: string) => {
      const endings = {
        'read-log etcd-a': { result: { committed: '9000' } },
        'read-log etcd-b': { result: { term: '0', index } },
      };
      expect(play(recovering(story, '', from), { endings }).story.lastOutcome.result).to.equal('done');
      return operationOf(play(recovering(story, '', from), { until: /^taking the data/, endings }).story)
        .origin;
    };
    expect([originWith('9001'), originWith('8999')]).to.eql(['etcd-b', 'etcd-a']);
    expect(originWith('8999', 'etcd-b')).to.equal('etcd-b');
  });

  describe('beside a member whose log is damaged', () => {
    const story = damaged(damaged(threeVoters(), 'etcd-b', { isDatabaseSound: true }), 'etcd-c');
    // The log of etcd-a ends at entry 9000 of term 2.
    const endingsWith = (committed: string, database: object) => ({
      'read-log etcd-a': { result: { committed } },
      'read-log etcd-b': { result: { term: '0', ...database } },
    });
    const cases: [string, string, object, string][] = [
      ['a database that is ahead of every log', '9000', { index: '9001', appliedTerm: '2' }, 'etcd-b'],
      ['a log that is committed past the database', '8999', { index: '8999' }, 'etcd-a'],
      ["a longer log of the database's term", '8000', { index: '8999', appliedTerm: '2' }, 'etcd-a'],
      [
        "a database over a deposed leader's longer tail",
        '8000',
        { index: '8500', appliedTerm: '3' },
        'etcd-b',
      ],
      [
        "a database over a deposed leader's equal tail",
        '8000',
        { index: '9000', appliedTerm: '3' },
        'etcd-b',
      ],
      ['a database without a term over a tail that may be deposed', '8000', { index: '8500' }, 'etcd-b'],
    ];
    for (const [what, committed, database, origin] of cases)
      it(`takes ${what}`, () => {
        const endings = endingsWith(committed, database);
        const chosen = play(recovering(story), { until: /^taking the data/, endings }).story;
        expect(operationOf(chosen).origin).to.equal(origin);
      });

    it('takes the freshest log of a majority, whatever it knows to be committed', () => {
      const cutOff = ['etcd-a', 'etcd-c'].reduce(
        (each, name) => each.where(name, (report) => (report.probe = { serving: false })),
        damaged(threeVoters(), 'etcd-b', { isDatabaseSound: true }),
      );
      const endings = endingsWith('8000', { index: '8500' });
      const chosen = play(recovering(cutOff), { until: /^taking the data/, endings }).story;
      expect(operationOf(chosen).origin).to.equal('etcd-a');
    });

    it("does not go on unasked from the database to a deposed leader's log", () => {
      const endings = {
        ...endingsWith('8000', { index: '9000', appliedTerm: '3' }),
        'prepare etcd-b': FAILS,
      };
      expect(play(recovering(story), { endings }).story.lastOutcome.advice.at(-1)).to.include(
        '--from etcd-a',
      );
    });
  });
});
