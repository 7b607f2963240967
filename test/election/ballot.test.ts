import { expect } from 'chai';
import { Ballot } from '../../src/election/ballot.js';
import { CALL_TIMEOUT_MS, HEARTBEAT_MS, LEASE_MS, PROMISE_MS } from '../../src/election/timing.js';
import { SteppedClock } from './stepped-clock.js';

describe('a ballot', () => {
  let clock: SteppedClock;
  let ballot: Ballot;
  const grants = (phase, candidate: string, term: number) =>
    ballot.answer({ phase, candidate, term, backupDaemon: '' }).granted;
  beforeEach(() => (ballot = new Ballot((clock = new SteppedClock()))));

  it('is not changed by a probe', () => {
    expect(grants('probe', 'a', 7)).to.equal(true);
    expect([ballot.term, ballot.livePromise()]).to.eql([0, undefined]);
  });

  it('gives each term once', async () => {
    expect(grants('claim', 'a', 1)).to.equal(true);
    await clock.pass(PROMISE_MS);
    expect([grants('claim', 'b', 1), grants('claim', 'b', 2)]).to.eql([false, true]);
  });

  it('refuses a rival for as long as its promise lives, and keeps its term', async () => {
    grants('hold', 'a', 1);
    await clock.pass(PROMISE_MS - 1);
    expect([grants('probe', 'b', 9), grants('claim', 'b', 9), ballot.term]).to.eql([false, false, 1]);
    await clock.pass(1);
    expect(grants('claim', 'b', 9)).to.equal(true);
  });

  it('stops renewing a lease once it hears of a later leader', () => {
    grants('hold', 'a', 1);
    expect([grants('hold', 'b', 2), grants('hold', 'a', 1)]).to.eql([false, false]);
  });

  it("is freed by the holder's release, but not by another's or an old one", () => {
    grants('hold', 'a', 2);
    grants('release', 'b', 2);
    grants('release', 'a', 1);
    expect(ballot.livePromise()).to.include({ to: 'a' });
    grants('release', 'a', 2);
    expect(ballot.livePromise()).to.equal(undefined);
  });

  it('keeps a promise for longer than a lease lasts, which outlasts a lost heartbeat', () => {
    expect(LEASE_MS).to.be.within(CALL_TIMEOUT_MS + HEARTBEAT_MS, PROMISE_MS / 1.1);
  });
});
