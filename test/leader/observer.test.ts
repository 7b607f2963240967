import { expect } from 'chai';
import { no, yes } from '../../src/cluster/known.js';
import { SILENCE_MS } from '../../src/cluster/ownership.js';
import { Election } from '../../src/election/election.js';
import { Heartbeat } from '../../src/leader/heartbeat.js';
import { Observer } from '../../src/leader/observer.js';
import { StoreReader } from '../../src/leader/store-reader.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { ManagerError, type ErrorCode } from '../../src/runtime/errors.js';
import { systemRandom as random } from '../../src/runtime/random.js';
import { threeVoters } from '../cluster/story.js';
import { SteppedClock } from '../election/stepped-clock.js';
import { MemoryStore } from '../store/memory-store.js';

/** The daemon's term after it has observed in term 3, and every report has failed in this way. */
async function termAfter(code: ErrorCode): Promise<number> {
  const report = () => Promise.reject(new ManagerError(code, 'no report'));
  const peers = { names: () => [], get: () => ({ report }) as never };
  const parts = { name: 'etcd-a', peers, clock, random };
  const election = new Election({ ...parts, electorate: () => ['etcd-a'], onChange() {} });
  election.observeTerm(3);
  const settings = { ...parts, clusterName: 'etcd', expected: () => yes(['etcd-a']), deadMemberGraceMs: 0 };
  const observer = new Observer(settings, {
    peers,
    storeReader: new StoreReader({ store: new MemoryStore(), clock }),
    heartbeat: new Heartbeat({ ...parts, store: new MemoryStore() } as never),
    copy: { record: undefined, async learn() {} },
    election,
  });
  await observer.observe({ term: 3, step: 1 });
  return election.answer({ phase: 'probe', term: 0, candidate: 'etcd-b', backupDaemon: '' }).term;
}

describe("a leader's observation", () => {
  it('ends its term when a daemon now follows a newer leader, who may have had the same term', async () => {
    expect(await termAfter('conflict')).to.equal(4);
    expect(await termAfter('unavailable')).to.equal(3);
  });
});

describe('a heartbeat that has long been silent', () => {
  const { record: own, store: view } = threeVoters();
  let stored, copy, lifeAfter;
  beforeEach(async () => {
    const clock = new SteppedClock();
    const report = () => Promise.reject(new Error('down'));
    const parts = { name: 'etcd-a', peers: { names: () => [], get: () => ({ report }) }, clock, random };
    const heartbeat = new Heartbeat({ ...parts, store: new MemoryStore() });
    [stored, copy] = [own, { record: own, async learnFromStore() {} }];
    const observer = new Observer(
      { ...parts, expected: () => yes([]) },
      {
        peers: parts.peers,
        storeReader: {
          read: async () => ({
            ...view,
            record: stored ? yes({ record: stored, isSignedWith: () => true }) : no,
          }),
          answers: async (look) => yes(await look),
        },
        heartbeat,
        copy,
        election: { leader() {} },
      },
    );
    lifeAfter = async (ms) => {
      clock.stall(ms);
      return (await observer.observe()).life.is;
    };
    await lifeAfter(0);
    expect(await lifeAfter(SILENCE_MS)).to.equal('no');
  });

  it('says nothing of other hosts that have just written their own history', async () => {
    for (const nonce of ['commit', 'outcome']) {
      stored = { ...own, epoch: 2, token: 'theirs', nonce };
      expect(await lifeAfter(1)).to.equal('unknown');
      expect(await lifeAfter(SILENCE_MS - 1)).to.equal('unknown');
    }
    expect(await lifeAfter(1)).to.equal('no');
  });

  it('says nothing of them to blank hosts either, which follow whatever the store shows', async () => {
    stored = copy.record = { ...own, epoch: 2, token: 'theirs', nonce: 'commit' };
    expect(await lifeAfter(1)).to.equal('unknown');
  });

  it('says nothing of them where the store had no record before', async () => {
    stored = copy.record = undefined;
    expect(await lifeAfter(1)).to.equal('no');
    stored = copy.record = own;
    expect(await lifeAfter(1)).to.equal('unknown');
  });

  it('stays silent through the steps of a restore on these hosts', async () => {
    stored = copy.record = { ...own, nonce: 'gathering' };
    expect(await lifeAfter(1)).to.equal('no');
  });
});
