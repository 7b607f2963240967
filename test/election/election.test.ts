import { expect } from 'chai';
import type { Peers } from '../../src/cluster/peer.js';
import { Election } from '../../src/election/election.js';
import { HEARTBEAT_MS, LEASE_MS, PROMISE_MS } from '../../src/election/timing.js';
import { SteppedClock } from './stepped-clock.js';

const VOTERS = ['a', 'b', 'c'];

/** Elections on one clock, whose calls arrive at once unless either end is cut off. */
class Daemons {
  readonly clock = new SteppedClock();
  readonly cutOff = new Set<string>();
  readonly #running = new Map<string, { election: Election; stopping: AbortController }>();

  constructor(names: string[]) {
    for (const name of names) this.start(name);
  }

  start(name: string): void {
    const lease = async (to: string, request) => {
      if (this.cutOff.has(name) || this.cutOff.has(to)) throw new Error('unreachable');
      return this.of(to).answer(request);
    };
    const election = new Election({
      name,
      electorate: () => VOTERS,
      peers: {
        names: () => [...this.#running.keys()],
        get: (to) => ({ lease: (request) => lease(to, request) }),
      } as Peers,
      clock: this.clock,
      random: { fraction: () => 0.5, token: () => '' },
      onChange() {},
    });
    const stopping = new AbortController();
    this.#running.set(name, { election, stopping });
    void election.run(stopping.signal);
  }

  stop(name: string): void {
    this.#running.get(name).stopping.abort();
  }

  of(name: string): Election {
    return this.#running.get(name).election;
  }

  /** Lets time pass, in which there must never be two leaders, and gives the one at the end. */
  async leaderAfter(ms: number): Promise<string | undefined> {
    let leaders: string[];
    for (let passedMs = 0; passedMs < ms; passedMs += 50) {
      await this.clock.pass(50);
      leaders = [...this.#running.keys()].filter((name) => this.of(name).leadingTerm() !== undefined);
      expect(leaders).to.have.length.below(2);
    }
    return leaders[0];
  }
}

describe('the election', () => {
  async function settled(names = VOTERS): Promise<Daemons> {
    const daemons = new Daemons(names);
    expect(await daemons.leaderAfter(1000)).to.equal('a');
    return daemons;
  }

  it('keeps one leader in one term, whom a spare knows too, with its backupDaemon', async () => {
    const daemons = await settled([...VOTERS, 'spare']);
    daemons.of('a').appoint('b');
    await daemons.leaderAfter(20_000);
    for (const name of [...VOTERS, 'spare'])
      expect(daemons.of(name).leader()).to.eql({ name: 'a', term: 1, backupDaemon: 'b' });
  });

  it('needs a majority of the voters, for which spares do not count', async () => {
    const daemons = new Daemons(['c', 'spare-1', 'spare-2']);
    expect(await daemons.leaderAfter(10_000)).to.equal(undefined);
    daemons.start('b');
    expect(await daemons.leaderAfter(2000)).to.be.oneOf(['b', 'c']);
  });

  it('ends the lease of a leader that is cut off before it chooses another', async () => {
    const daemons = await settled();
    daemons.cutOff.add('a');
    expect(await daemons.leaderAfter(LEASE_MS)).not.to.equal('a');
    expect(await daemons.leaderAfter(PROMISE_MS)).to.equal('b');
    daemons.cutOff.clear();
    await daemons.leaderAfter(5000);
    expect(daemons.of('a').leader()).to.include({ name: 'b', term: 2 });
  });

  it('outlasts a lost heartbeat', async () => {
    const daemons = await settled();
    daemons.cutOff.add('a');
    await daemons.leaderAfter(HEARTBEAT_MS);
    daemons.cutOff.clear();
    await daemons.leaderAfter(5000);
    expect(daemons.of('a').leadingTerm()).to.equal(1);
  });

  it('keeps its leader and its term while every host is starved of CPU', async () => {
    const daemons = await settled();
    for (const stallMs of [1500, 3000, 2600, 9000, 1900, 4000, 30_000]) {
      daemons.clock.stall(stallMs);
      expect(await daemons.leaderAfter(700), `after ${stallMs} ms`).to.equal('a');
    }
    for (const name of VOTERS) expect(daemons.of(name).leader()).to.include({ name: 'a', term: 1 });
  });

  it('still replaces a leader that dies on starved hosts, and is prompt again once they are calm', async () => {
    const daemons = await settled();
    daemons.clock.stall(5000);
    await daemons.leaderAfter(1000);
    daemons.cutOff.add('a');
    for (let stalls = 0; stalls < 5; stalls++) {
      daemons.clock.stall(3000);
      await daemons.leaderAfter(500);
    }
    expect(await daemons.leaderAfter(500)).to.equal('b');
    daemons.cutOff.clear();
    await daemons.leaderAfter(70_000);
    daemons.cutOff.add('b');
    expect(await daemons.leaderAfter(PROMISE_MS + 500)).to.be.oneOf(['a', 'c']);
  });

  it('is not upset by a follower that was cut off', async () => {
    const daemons = await settled();
    daemons.cutOff.add('c');
    await daemons.leaderAfter(20_000);
    daemons.cutOff.clear();
    await daemons.leaderAfter(5000);
    expect(daemons.of('c').leader()).to.include({ name: 'a', term: 1 });
  });

  it('need not wait out the lease of a leader that stops', async () => {
    const daemons = await settled();
    daemons.stop('a');
    expect(await daemons.leaderAfter(300)).to.equal('b');
  });

  it('voids a lease at once for a higher term in the record, and goes on above it', async () => {
    const daemons = await settled();
    daemons.of('a').observeTerm(7);
    expect(daemons.of('a').leadingTerm()).to.equal(undefined);
    expect(daemons.of(await daemons.leaderAfter(5000)).leadingTerm()).to.be.above(7);
  });
});
