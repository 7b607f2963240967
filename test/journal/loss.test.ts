import { rmSync } from 'node:fs';
import { expect } from 'chai';
import { Journal } from '../../src/journal/journal.js';
import { systemClock } from '../../src/runtime/clock.js';
import { silentLog } from '../../src/runtime/log.js';
import { lineage, until, workbench } from '../archive/workbench.js';
import { planter, timeOf } from './planted.js';

describe('a journal whose objects are deleted, while the control files stay', () => {
  const bench = workbench();

  for (const lost of ['backup', 'journal']) {
    it(`reports a lost ${lost} at its next look, and no longer calls it restorable`, async () => {
      const backup = planter(bench).backup(10);
      await planter(bench).segment(11, 20);
      const looks = [];
      const after = (ms, callback) =>
        ms === 30_000 ? (looks.push(callback), () => {}) : systemClock.after(ms, callback);
      let losses = 0;
      const journal = new Journal({
        store: bench.store,
        lineage,
        duty: () => undefined,
        intervalMs: 1000,
        retentionMs: 86_400_000,
        onChange() {},
        onLoss: () => (losses += 1),
        clock: { ...systemClock, wallMs: () => timeOf(20), after },
        log: silentLog,
      });
      const stop = new AbortController();
      const running = journal.run(stop.signal);
      bench.later(() => (stop.abort(), running));
      async function look() {
        await until(() => looks.length > 0);
        looks.pop()();
        await until(() => looks.length > 0);
      }

      await look();
      expect([losses, journal.facts().restorable.to.revision]).to.deep.equal([0, 20n]);
      rmSync(bench.file('store', lost === 'backup' ? backup : 'journal'), { recursive: true });
      await look();
      const reach = lost === 'backup' ? undefined : 10n;
      expect([losses, journal.facts().restorable?.to.revision]).to.deep.equal([1, reach]);
    });
  }
});
