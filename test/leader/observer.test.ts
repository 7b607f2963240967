import { expect } from 'chai';
import { yes } from '../../src/cluster/known.js';
import { Election } from '../../src/election/election.js';
import { Heartbeat } from '../../src/leader/heartbeat.js';
import { Observer } from '../../src/leader/observer.js';
import { StoreReader } from '../../src/leader/store-reader.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { ManagerError, type ErrorCode } from '../../src/runtime/errors.js';
import { systemRandom as random } from '../../src/runtime/random.js';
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
