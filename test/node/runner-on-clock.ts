import { BackupRunner } from '../../src/node/backup-runner.js';
import { backupWarnings } from '../../src/cluster/backup-facts.js';
import { lineage, spec, until } from '../archive/workbench.js';

/** A daemon's runner on a clock that tests share. `pass` moves that on and waits until the daemon sleeps again. */
export function startArchivist(bench, client, time: { nowMs: number }, options = {}) {
  const timers = new Set();
  const lines = [];
  const say = (line) => lines.push(line);
  const runner = new BackupRunner(
    {
      ...bench.tools,
      intervalMs: 15 * 60_000,
      drillIntervalMs: 0,
      retention: { hourlyMs: 0, dailyMs: 0 },
      clock: {
        wallMs: () => time.nowMs,
        monotonicMs: () => time.nowMs,
        after: (_ms, callback) => (timers.add(callback), () => timers.delete(callback)),
      },
      random: { fraction: Math.random },
      log: { debug() {}, info: say, warn: say, error: say },
      ...options,
    },
    { onChange() {} },
  );
  const stop = new AbortController();
  const self = {
    runner,
    lines,
    duty: { client, lineage, spec, etcdVersion: spec.etcdVersion, pinned: [] },
    warnings: () => backupWarnings(runner.facts(), time.nowMs),
    async pass(ms = 0) {
      time.nowMs += ms;
      runner.wake();
      await until(() => timers.size > 0, 200_000);
    },
  };
  const running = runner.run(() => self.duty, stop.signal);
  bench.later(() => (stop.abort(), running));
  return self;
}
