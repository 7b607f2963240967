import { expect } from 'chai';
import { Namesakes } from '../../src/node/namesakes.js';
import { SteppedClock } from '../election/stepped-clock.js';

const GRACE_MS = 600_000;
const hosts = ['a', 'b'].map((name) => ({ name, diskId: `disk-${name}`, endpoint: `${name}:1` }));
const NEW_B = { name: 'b', endpoint: 'new-b:1' };

describe('a name at an address that the record does not have', () => {
  let clock: SteppedClock;
  /** What answers at each address. */
  let daemons, etcds, member, preferred;
  /** How many more probes the original's daemon is too busy to answer. */
  let missed: number;
  const daemon = (self) =>
    new Namesakes({
      ...self,
      clock,
      member,
      deadMemberGraceMs: GRACE_MS,
      probes: {
        daemonAt: async ({ endpoint }) =>
          endpoint === 'b:1' && missed-- > 0 ? undefined : daemons[endpoint],
        etcdAt: async ({ endpoint }) => etcds.includes(endpoint),
        prefer: (host) => preferred.push(host),
      },
    });

  beforeEach(() => {
    clock = new SteppedClock();
    daemons = { 'b:1': hosts[1], 'new-b:1': { ...NEW_B, diskId: 'blank' } };
    [etcds, preferred, missed] = [[], [], 0];
    const record = { hosts, etcdClusterId: 1n };
    member = { record, ownRecord: record };
  });

  it('does not take the name from an original that misses three probes in a row', async () => {
    missed = 3;
    expect(await daemon(hosts[0]).originalOf(NEW_B)).to.equal('b:1');
    missed = 4;
    expect(await daemon(hosts[0]).originalOf(NEW_B)).to.equal(undefined);
  });

  describe('with data', () => {
    let own: Namesakes;
    beforeEach(() => (own = daemon(NEW_B)));
    const copyOf = async ({ hasMember = true, runsEtcd = false } = {}) => {
      await own.checkSelf(hasMember ? async () => runsEtcd : undefined);
      return own.copyOf;
    };

    it('is a copy while the recorded daemon answers, and has moved once that is silent', async () => {
      expect(await copyOf()).to.equal('b:1');
      expect(own.verdict()).to.have.property('reason').that.includes('still answers at b:1');
      expect(await own.admit(hosts[0]).catch(String)).to.include('is a copy');
      expect(await copyOf({ hasMember: false })).to.equal(undefined);
      daemons = {};
      expect(await copyOf()).to.equal(undefined);
    });

    it('stays a copy while the original misses three probes in a row', async () => {
      await copyOf();
      missed = 3;
      expect(await copyOf()).to.equal('b:1');
    });

    it('is a copy while the recorded etcd answers, unless that may be its own', async () => {
      [daemons, etcds] = [{}, ['b:1']];
      expect(await copyOf()).to.equal('b:1');
      expect(await copyOf({ runsEtcd: true })).to.equal(undefined);
    });

    it('has moved if the old address has another disk, or leads to itself', async () => {
      for (const answer of [{ diskId: 'blank' }, { diskId: '' }, NEW_B]) {
        daemons['b:1'] = { ...hosts[1], ...answer };
        expect(await copyOf()).to.equal(undefined);
      }
    });

    it('stays a copy once it has run beside the original, until the record names it', async () => {
      await copyOf();
      await clock.pass(30_000);
      await copyOf();
      daemons = {};
      await clock.pass(2 * GRACE_MS);
      expect(await copyOf()).to.equal('b:1');
      member.record = { hosts: [{ ...hosts[1], ...NEW_B }] };
      expect(own.copyOf).to.equal(undefined);
    });
  });

  describe('that calls', () => {
    let callee: Namesakes;
    beforeEach(() => (callee = daemon(hosts[0])));
    const originalAfter = async (ms: number) => {
      await clock.pass(ms);
      await callee.originalOf(NEW_B);
      await clock.pass(0);
      return callee.originalOf(NEW_B);
    };

    it('is refused and named while the recorded daemon answers, and no longer', async () => {
      expect(await callee.originalOf(NEW_B)).to.equal('b:1');
      expect(await callee.originalOf(hosts[1])).to.equal(undefined);
      expect(callee.warnings()).to.eql([
        'two daemons have the name b: the member at b:1, and another at new-b:1, which is ignored; stop it',
      ]);
      delete daemons['b:1'];
      expect(await originalAfter(2000)).to.equal(undefined);
      expect(callee.warnings()).to.eql([]);
    });

    it("is refused while only the recorded etcd answers, unless it has that member's disk", async () => {
      delete daemons['b:1'];
      etcds = ['b:1'];
      expect(await originalAfter(0)).to.equal('b:1');
      daemons['new-b:1'].diskId = 'disk-b';
      expect(await originalAfter(2000)).to.equal(undefined);
    });

    it('gives no report in the place of the recorded daemon, which is asked from then on', async () => {
      const peers = { get: () => ({ report: async () => ({ host: NEW_B }) }) };
      const refusal = await callee
        .guard('b', peers as never)
        .report()
        .catch(String);
      expect(refusal).to.include('two daemons have the name b');
      expect(preferred).to.eql([{ name: 'b', endpoint: 'b:1' }]);
    });

    it('waits out the grace once it has run beside the original', async () => {
      await originalAfter(0);
      await originalAfter(30_000);
      delete daemons['b:1'];
      expect(await originalAfter(GRACE_MS - 1)).to.equal('b:1');
      expect(await originalAfter(1)).to.equal(undefined);
    });

    it("is heard by hosts that are not the record's own, so that one stray daemon blocks no restore", async () => {
      expect(await daemon({ name: 'a', endpoint: 'new-a:1' }).originalOf(NEW_B)).to.equal(undefined);
    });
  });
});
