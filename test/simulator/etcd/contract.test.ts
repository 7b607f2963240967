import { expect } from 'chai';
import { keyEntries, type KeyView } from '../../../src/snapshot/keys.js';
import { failureOf } from '../../etcd/examples.js';
import { needs } from '../../parts/needs.js';
import { realBed, simulatedBed, type Bed, type BedMember } from './beds.js';

const BRIEFLY = { timeoutMs: 300 };
const LIMIT_MS = 90_000;

/** What the simulator's verdicts rest on. The cases follow one cluster through its life. */
function contract(openBed: (version: string) => Promise<Bed>, version: string, nextVersion?: string): void {
  const hasLearners = !version.startsWith('3.3.');
  let bed: Bed;
  let a: BedMember, b: BedMember, c: BedMember, d: BedMember;
  const ids = new Map<BedMember, bigint>();
  const it = (title: string, script: () => Promise<void>) => globalThis.it(title, () => bed.run(script));

  async function eventually<T>(check: () => T | Promise<T>): Promise<T> {
    for (const untilMs = bed.nowMs() + LIMIT_MS; ; await bed.sleep(100)) {
      try {
        return await check();
      } catch (error) {
        if (bed.nowMs() > untilMs) throw error;
      }
    }
  }
  const serving = (...members: BedMember[]) =>
    Promise.all(members.map(({ client }) => eventually(() => client.linearizableRevision())));
  const refusal = (call: () => Promise<unknown>, text: RegExp) =>
    eventually(async () => {
      const error = await failureOf(call());
      expect(error.message).to.match(text);
      return error.code;
    });
  const exitOf = (member: BedMember, text: RegExp) => eventually(() => expect(member.exit()).to.match(text));
  const entryOf = async (member: BedMember) =>
    (await serving(a).then(() => eventually(() => a.client.members()))).find(
      ({ id }) => id === ids.get(member),
    );

  before(async () => {
    bed = await openBed(version);
    [a, b, c, d] = [1, 2, 3, 4].map(() => bed.newMember());
  });
  after(() => bed?.close());

  it('answers no client before it has had a quorum', async () => {
    await a.start({ cluster: [a, b, c], state: 'new' });
    await bed.sleep(1000);
    expect((await failureOf(a.client.status(BRIEFLY))).code).to.equal('unavailable');
  });

  it('forms with a majority, and lists a founder that has not started by its name', async () => {
    await b.start({ cluster: [a, b, c], state: 'new' });
    await serving(a, b);
    const members = await eventually(() => a.client.members());
    for (const member of [a, b, c]) ids.set(member, members.find(({ name }) => name === member.name).id);
    expect(await eventually(() => b.client.status())).to.include({
      memberId: ids.get(b),
      version,
      revision: 1n,
      isLearner: false,
    });
  });

  it('takes in a founder that listens elsewhere than it says, and then its new URL', async () => {
    const url = c.moveHouse();
    await c.start({ cluster: [a, b, c], state: 'new' });
    await serving(c);
    expect((await eventually(() => c.client.status())).clusterId).to.equal(
      (await eventually(() => a.client.status())).clusterId,
    );
    await eventually(() => a.client.updateMember(ids.get(c), [url]));
    expect((await entryOf(c)).peerUrls).to.eql([url]);
    expect(
      await refusal(() => a.client.updateMember(ids.get(b), [url]), /Peer URLs already exists/),
    ).to.equal('refused');
  });

  it('shows a write to every member, with one hash', async () => {
    await eventually(() => b.put());
    const [revision, ...others] = await serving(a, b, c);
    expect(revision > 1n && others.every((each) => each === revision)).to.equal(true);
    const hash = await eventually(() => a.client.hashKv(revision));
    expect(hash).to.include({ revision, compactRevision: -1n });
    expect(await eventually(() => c.client.hashKv(0n))).to.eql(hash);
    await refusal(() => a.client.hashKv(revision + 9n), /future revision/);
  });

  it('puts keys only while their guards hold, and reads a prefix as it was', async () => {
    const key = Buffer.from('/contract/key');
    const put = (value: string, below: bigint) =>
      a.client.raw.kv.txn({
        compare: [{ key, target: 'Mod', result: 'Less', mod_revision: String(below) }],
        success: [{ request_put: { key, value: Buffer.from(value) } }],
      });
    const read = async (revision?: bigint) => {
      const found = [];
      for await (const entry of keyEntries({ client: a.client, revision } as KeyView, {
        prefix: '/contract/',
      }))
        found.push([String(entry.value), entry.modRevision]);
      return found;
    };
    const [before] = await serving(a);
    await eventually(() => put('first', 1n));
    expect((await eventually(() => put('second', before + 1n))).succeeded).to.equal(false);
    await eventually(() => put('third', before + 2n));
    expect(await eventually(() => read())).to.eql([['third', before + 2n]]);
    expect(await eventually(() => read(before + 1n))).to.eql([['first', before + 1n]]);
    expect(await eventually(() => read(before))).to.eql([]);
  });

  it('compacts for all members, once, and defragments', async () => {
    const [revision] = await serving(a);
    await eventually(() => a.put());
    await refusal(
      () => a.client.compact(revision).then(() => b.client.compact(revision)),
      /has been compacted/,
    );
    await eventually(async () =>
      expect(await eventually(() => c.client.hashKv(0n))).to.include({ compactRevision: revision }),
    );
    await eventually(() => b.client.defragment());
    await serving(b);
  });

  it('refuses writes under an alarm, which every member tells of, and still reads', async () => {
    const alarm = { memberId: ids.get(a), type: 'NOSPACE' } as const;
    await eventually(() => a.raiseAlarm(alarm.memberId));
    await serving(b);
    expect(await eventually(() => b.client.alarms())).to.eql([alarm]);
    expect((await eventually(() => b.client.status())).alarms).to.eql(hasLearners ? [alarm] : []);
    await refusal(() => b.put(), /database space exceeded/);
    await eventually(() => c.client.disarm(alarm));
    await eventually(() => b.put());
  });

  it('moves its leadership when the leader is asked, and only then', async () => {
    await eventually(async () => {
      const { leaderId } = await eventually(() => a.client.status());
      const leader = [a, b, c].find((member) => ids.get(member) === leaderId);
      const heir = leader === a ? b : a;
      expect((await failureOf(heir.client.moveLeader(ids.get(heir)))).message).to.include('not leader');
      await leader.client.moveLeader(ids.get(heir));
      await serving(heir);
      expect((await eventually(() => heir.client.status())).leaderId).to.equal(ids.get(heir));
    });
  });

  it('gives status and members without a quorum, but no linearizable read', async () => {
    await Promise.all([b.kill(), c.kill()]);
    expect((await failureOf(a.client.linearizableRevision(BRIEFLY))).code).to.equal('unavailable');
    await eventually(async () => expect((await eventually(() => a.client.status())).leaderId).to.equal(0n));
    expect(await eventually(() => a.client.members())).to.have.length(3);
    await b.start();
    await serving(a, b);
  });

  it('adds nobody while a voter of three is down, and removes that voter', async () => {
    const add = () => a.client.addMember({ peerUrls: [d.peerUrl], learner: true });
    expect(await refusal(add, /unhealthy cluster/)).to.equal('unavailable');
    await eventually(() => a.client.removeMember(ids.get(c)));
    await eventually(() => a.client.removeMember(ids.get(c)));
    expect(await entryOf(c)).to.equal(undefined);
  });

  it('has a removed member exit when it comes back', async () => {
    await c.start();
    await exitOf(c, /removed/);
  });

  it('lists a joiner without a name, as a learner where it has them', async () => {
    const added = await eventually(() => a.client.addMember({ peerUrls: [d.peerUrl], learner: true }));
    ids.set(d, added.id);
    expect(await entryOf(d)).to.eql({
      id: added.id,
      name: '',
      peerUrls: [d.peerUrl],
      isLearner: hasLearners,
    });
    if (!hasLearners) return;
    await refusal(() => a.client.addMember({ peerUrls: [c.peerUrl], learner: true }), /too many learner/);
    expect(await refusal(() => a.client.promoteMember(added.id), /in sync with leader/)).to.equal(
      'unavailable',
    );
  });

  it('starts a joiner only with the very list of members', async () => {
    await d.start({ cluster: [a, d] });
    await exitOf(d, /member count is unequal/);
    await d.start({ cluster: [a, b, d] });
    await eventually(async () =>
      expect(await eventually(() => d.client.status())).to.include({
        memberId: ids.get(d),
        isLearner: hasLearners,
      }),
    );
    expect((await entryOf(d)).name).to.equal(d.name);
  });

  it('has a learner give nothing but its status, until it is promoted', async () => {
    if (hasLearners) {
      await refusal(() => d.client.members(), /not supported for learner/);
      await refusal(() => d.client.linearizableRevision(), /not supported for learner/);
      await eventually(() => a.client.promoteMember(ids.get(d)));
    }
    expect(await serving(d)).to.eql(await serving(a));
  });

  if (!nextVersion) return;
  it(`raises the cluster version once every member runs ${nextVersion}, and has no way back`, async () => {
    const minorOf = (text: string) => `${text.slice(0, 3)}.0`;
    for (const member of [a, b, d]) {
      await eventually(async () => expect((await a.client.versions()).cluster).to.equal(minorOf(version)));
      await member.kill();
      await member.start({ version: nextVersion });
      await serving(a, b, d);
    }
    await eventually(async () => expect((await d.client.versions()).cluster).to.equal(minorOf(nextVersion)));
    await eventually(() => d.put());
    await d.kill();
    await d.start();
    await exitOf(d, /cannot be downgraded|invalid downgrade/);
  });
}

for (const [version, nextVersion] of [['3.3.15'], ['3.4.23', '3.5.30'], ['3.5.30']]) {
  describe(`the simulated etcd ${version}`, () => contract(simulatedBed, version, nextVersion));

  describe(`the real etcd ${version}`, function () {
    needs(`etcd ${version}`, `etcd ${nextVersion ?? version}`);
    this.timeout(3 * LIMIT_MS);
    contract(realBed, version, nextVersion);
  });
}
