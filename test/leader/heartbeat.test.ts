import { expect } from 'chai';
import { Heartbeat } from '../../src/leader/heartbeat.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { systemRandom as random } from '../../src/runtime/random.js';
import { HEARTBEAT_KEY } from '../../src/store/heartbeat-object.js';
import { MemoryStore } from '../store/memory-store.js';

function daemonOn(store, name) {
  const onStoreLoss = () => (daemon.losses += 1);
  const heartbeat = new Heartbeat({ name, store, clock, random, onStoreLoss, servesAt: async () => true });
  const daemon = { losses: 0, turn: (isProven = async () => true) => heartbeat.takeTurn(isProven) };
  return daemon;
}

describe('a rollback of the store that only one daemon can see', () => {
  let witness, other;
  beforeEach(async () => {
    const store = new MemoryStore();
    [witness, other] = [daemonOn(store, 'etcd-a'), daemonOn(store, 'etcd-b')];
    await witness.turn();
    await other.turn();
    const old = await store.get(HEARTBEAT_KEY);
    await witness.turn();
    await store.put(HEARTBEAT_KEY, old.body);
  });

  async function expectToldOnce() {
    for (let round = 0; round < 4; round++) for (const daemon of [other, witness]) await daemon.turn();
    expect(other.losses).to.equal(1);
  }

  it('is told to the others, once', async () => {
    await witness.turn();
    await expectToldOnce();
  });

  it("is told although another daemon's beat comes first", async () => {
    const failure = await witness.turn(() => other.turn().then(() => true)).catch((error) => error);
    expect(failure.code).to.equal('conflict');
    await expectToldOnce();
  });

  it("is told although the daemon's member does not serve just then", async () => {
    await witness.turn(async () => false);
    await expectToldOnce();
  });
});
