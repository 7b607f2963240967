import { expect } from 'chai';
import { World } from './world.js';

describe('a restore that is queued in the store of an idle cluster', () => {
  it('begins within ten simulated seconds, whenever it comes', async () => {
    for (let seed = 1; seed <= 20; seed += 1) {
      const world = new World(seed);
      const { scheduler, operator, hosts, setting, chance } = world;
      let waitedMs = Infinity;
      await scheduler.run(async () => {
        operator.configure(setting.spec);
        for (const host of hosts) host.start();
        await scheduler.sleep(30_000);
        void hosts.find(({ name }) => name === operator.record.voters[0].name).daemon.work.backUp();
        await scheduler.sleep(chance.between(10_000, 30_000));
        operator.queueRestore(operator.backups[0]);
        const queuedMs = scheduler.nowMs;
        while (operator.record.operation?.kind !== 'restore' && scheduler.nowMs < queuedMs + 60_000)
          await scheduler.sleep(50);
        waitedMs = scheduler.nowMs - queuedMs;
      });
      expect(world.failure, `seed ${seed}`).to.be.undefined;
      expect(waitedMs, `seed ${seed}`).to.be.at.most(10_000);
    }
  });
});
