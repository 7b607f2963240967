import { expect } from 'chai';
import { exclusiveIn } from '../../src/cluster/operations/entry.js';
import { restoreIn } from '../../src/cluster/operations/restore/state.js';
import { World } from './world.js';

describe('a restore that is queued in the store of an idle cluster', () => {
  it('begins within ten simulated seconds, whenever it comes', async () => {
    for (let seed = 1; seed <= 20; seed += 1) {
      const world = new World(seed);
      const { scheduler, operator, hosts, setting, chance } = world;
      // Outside the bundle, compression runs on another thread and so outside simulated time. No backup is taken.
      Object.assign(setting, { archives: false, importsFrom: false });
      let waitedMs = Infinity;
      await scheduler.run(async () => {
        operator.configure(setting.spec);
        for (const host of hosts) host.start();
        await scheduler.sleep(chance.between(40_000, 60_000));
        expect(exclusiveIn(operator.record), `seed ${seed}`).to.be.undefined;
        operator.queueRestore('2026-03-01T00:00:00Z-000001', true);
        const queuedMs = scheduler.nowMs;
        while (!restoreIn(operator.record) && scheduler.nowMs < queuedMs + 60_000) await scheduler.sleep(50);
        waitedMs = scheduler.nowMs - queuedMs;
      });
      expect(world.failure, `seed ${seed}`).to.be.undefined;
      expect(waitedMs, `seed ${seed}`).to.be.at.most(10_000);
    }
  });
});
