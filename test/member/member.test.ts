import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { expect } from 'chai';
import type { Order } from '../../src/cluster/order.js';
import { positionOf, type ClusterRecord } from '../../src/cluster/record.js';
import { diskIdOf, tokenOf } from '../../src/cluster/report.js';
import type { DiskVolume } from '../../src/member/disk-volume.js';
import { Member, type MemberOptions } from '../../src/member/member.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { asJson } from '../../src/runtime/json.js';
import { silentLog as log } from '../../src/runtime/log.js';
import { systemRandom as random } from '../../src/runtime/random.js';
import { blankReport } from '../cluster/story-reports.js';
import { threeVoters, TOKEN, urlsOf, VERSION } from '../cluster/story.js';
import { MEMBERSHIP, useDisks, volumeOn, writeLog } from './scratch-volume.js';

const RECORD = threeVoters().record;
const version = (change: Partial<ClusterRecord>) => ({ ...RECORD, nonce: random.token(), ...change });
const outcomeOf = (work: Promise<unknown>) =>
  work.then(
    () => 'done',
    (error) => error.message,
  );

describe('a member', () => {
  const newDisk = useDisks();
  let volume: DiskVolume;
  let member: Member;
  let etcdRuns: boolean;
  let isLeftRunning = false;
  let lastGraceMs: number;
  let stopDaemon = async () => {};

  /** A real volume, and an etcd that writes its log and never has a quorum. */
  async function startDaemon(): Promise<void> {
    await stopDaemon();
    const { urls, host, process } = blankReport('etcd-a', VERSION);
    const etcd = {
      run: async () => ((etcdRuns = true), writeLog(volume)),
      stop: async (graceMs) => void ((etcdRuns = false), (lastGraceMs = graceMs)),
      release() {},
      refuseNewSettings: async () => {},
      isLeftRunning: async () => isLeftRunning,
      state: () => process,
      untilListening: async () => {},
      client: () => undefined,
    };
    const work = { restore: { tidy: async () => {} } };
    const parts = { name: 'etcd-a', clusterName: 'etcd', work, urls, volume, etcd, clock, random, log };
    const started = new Member(
      { ...parts, hostFacts: async () => host } as MemberOptions,
      { onChange() {} } as never,
    );
    await started.open();
    const stopping = new AbortController();
    const running = started.run(stopping.signal);
    member = started;
    stopDaemon = async () => {
      stopping.abort();
      await Promise.all([started.stop('leave-etcd'), running]);
    };
  }

  /** Observes as a leader does, and gives a function that sends an order based on that. */
  async function observe(term: number, step: number) {
    const fence = { term, step };
    const { incarnation, disk } = await member.report(fence);
    const expects = { incarnation, diskId: diskIdOf(disk), token: tokenOf(disk) };
    return (order: Order = { kind: 'enter', membership: MEMBERSHIP }) =>
      outcomeOf(member.obey({ fence, expects, order }));
  }

  beforeEach(async () => {
    volume = volumeOn(newDisk());
    etcdRuns = false;
    await startDaemon();
    await member.keep(RECORD);
  });
  afterEach(() => stopDaemon());

  it('reports a move for as long as its volume has other URLs for it', async () => {
    await (
      await observe(1, 1)
    )();
    expect((await member.report()).moved).to.equal(false);
    await volume.update({ ...MEMBERSHIP, nodes: [{ name: 'etcd-a', urls: urlsOf('old-host') }] });
    await startDaemon();
    expect((await member.report()).moved).to.equal(true);
  });

  describe('obeys', () => {
    it('an order that follows from the last observation, and only once', async () => {
      const send = await observe(1, 1);
      expect([await send(), etcdRuns]).to.eql(['done', true]);
      expect(await send()).to.include('disk has changed');
    });

    const VOIDED_BY: Record<string, [() => unknown, string]> = {
      'a later observation': [() => observe(1, 6), 'too late'],
      "a later leader's observation": [() => observe(2, 1), 'too late'],
      "a later leader's record": [() => member.learn(version({ term: 2 }), 'store'), 'too late'],
      'a restart of the daemon': [startDaemon, 'starting or stopping'],
      'the start of a stop': [() => stopDaemon(), 'starting or stopping'],
      'a change of disk': [() => rmSync(volume.layout.diskFile), 'disk has changed'],
    };
    for (const [event, [happen, refusal]] of Object.entries(VOIDED_BY)) {
      it(`no order from before ${event}`, async () => {
        const send = await observe(1, 5);
        await happen();
        expect(await send()).to.include(refusal);
        expect([etcdRuns, member.membership]).to.eql([false, undefined]);
      });
    }

    it('no order to enter another cluster, or to enter over data', async () => {
      const send = await observe(1, 1);
      expect(await send({ kind: 'enter', membership: { ...MEMBERSHIP, token: 'other' } })).to.include(
        'token',
      );
      await send();
      expect(await (await observe(1, 2))()).to.include('not blank');
    });

    it('no deposed leader that observes or writes', async () => {
      await observe(2, 1);
      expect(await outcomeOf(observe(1, 99))).to.include('a newer leader');
      expect(await outcomeOf(member.keep(version({ serial: 99 })))).to.include('a newer leader');
    });
  });

  describe('keeps a copy of the record', () => {
    beforeEach(async () => (await observe(1, 1))());

    it('that only goes forward, by term before serial, and outlives the daemon', async () => {
      const later = version({ term: 2, serial: 5 });
      await member.keep(later);
      await startDaemon();
      expect(await outcomeOf(member.keep(version({ serial: 99 })))).to.include('holds a later record');
      expect(asJson(member.record)).to.eql(asJson(later));
    });

    it('and vouches for none that is not on its volume', async () => {
      rmSync(volume.layout.recordFile);
      mkdirSync(volume.layout.recordFile);
      expect(await outcomeOf(member.keep(version({ serial: 11 })))).to.include('EISDIR');
      expect((await member.report()).record).to.eql(positionOf(RECORD));
    });

    it('and never serves retired data again, even if its volume cannot set it aside', async () => {
      const setAside = volume.setAside;
      volume.setAside = () => Promise.reject(new Error('no space left on device'));
      const next = version({ epoch: 2, token: 'next', retiredTokens: [TOKEN] });
      expect(await outcomeOf(member.keep(next))).to.include('no space');
      await look();
      expect([member.record, etcdRuns]).to.eql([next, false]);
      volume.setAside = setAside;
      while (member.membership) await look();
      expect(readdirSync(volume.layout.trashRoot)).to.eql([TOKEN]);
    });

    const KILLED = {
      '3.3.27': false,
      '3.4.20': false,
      '3.4.21': true,
      '3.5.4': false,
      '3.5.5': true,
      '3.6.0': true,
    };
    for (const [etcdVersion, killed] of Object.entries(KILLED)) {
      it(`and ${killed ? 'kills' : 'waits for the log of'} etcd ${etcdVersion} before it sets data aside`, async () => {
        await volume.update({ ...MEMBERSHIP, etcdVersion });
        await startDaemon();
        const setAside = volume.setAside.bind(volume);
        let graceMs;
        volume.setAside = () => ((graceMs = lastGraceMs), setAside());
        await member.learn(version({ epoch: 2, token: 'next', retiredTokens: [TOKEN] }), 'leader');
        expect(graceMs).to.equal(killed ? 0 : 1000);
      });
    }

    const look = async () => {
      member.wake();
      await setImmediate();
      await member.lend(async () => {});
    };
    const learn = (record, source, isSigned = true) =>
      source === 'store'
        ? member.learnFromStore({ record, version: '', isSignedWith: () => isSigned })
        : member.learn(record, source);

    describe('and, of a version in the store that its key has not signed,', () => {
      const later = version({ epoch: 2, token: 'next', retiredTokens: [TOKEN] });
      beforeEach(() => member.keep(version({ serial: 11, nonce: 'keyed', signingKey: 'key' })));
      afterEach(() => (isLeftRunning = false));

      it('takes nothing', async () => {
        await learn(version({ serial: 12, nonce: 'edited', paused: true }), 'store', false);
        expect(member.record).to.include({ nonce: 'keyed', paused: false });
      });

      it('keeps its data under a later epoch, and starts no etcd on it, even once the store is away', async () => {
        await learn(later, 'store', false);
        await look();
        expect([member.membership, etcdRuns]).to.eql([MEMBERSHIP, false]);
        await startDaemon();
        await look();
        expect([(await member.report()).overtakenBy, etcdRuns]).to.eql([2, false]);
      });

      for (const isSigned of [false, true]) {
        it(`goes on running an etcd that never stopped${isSigned ? ', as it does for a signed one' : ''}`, async () => {
          isLeftRunning = true;
          await startDaemon();
          await learn(later, 'store', isSigned);
          await look();
          expect([member.membership, etcdRuns, member.isStoreDisputed]).to.eql([MEMBERSHIP, true, true]);
        });
      }
    });

    for (const source of ['store', 'leader', 'peer'] as const) {
      it(`that no ${source} replaces with another cluster's`, async () => {
        await learn(version({ clusterUid: 'other', token: 'other', epoch: 9 }), source);
        await learn(version({ clusterName: 'events', retiredTokens: [TOKEN], epoch: 9 }), source);
        expect([asJson(await volume.readRecord()), member.membership, etcdRuns]).to.eql([
          asJson(RECORD),
          MEMBERSHIP,
          true,
        ]);
      });

      it(`and sets its data aside when a ${source} shows a higher epoch`, async () => {
        await learn(version({ epoch: 2, token: 'next', retiredTokens: [TOKEN] }), source);
        expect([member.membership, etcdRuns]).to.eql([undefined, false]);
        expect(readdirSync(volume.layout.trashRoot)).to.eql([TOKEN]);
        expect(await volume.readRecord()).to.include({ epoch: 2 });
      });
    }
  });
});
