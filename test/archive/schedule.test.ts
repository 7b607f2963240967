import { expect } from 'chai';
import { Schedule } from '../../src/archive/schedule.js';

const MINUTE_MS = 60_000;

describe('the schedule of drills', () => {
  it('tries again soon after one failure, and ever later after more', () => {
    const nowMs = 1e12;
    const clock = { wallMs: () => nowMs };
    const schedule = new Schedule({ intervalMs: 15 * MINUTE_MS, drillIntervalMs: 1440 * MINUTE_MS, clock });
    schedule.inherit(
      { ...schedule.facts, updatedMs: 1, sinceMs: 0, newest: { name: 'b', takenMs: nowMs } },
      false,
    );
    const minutesAfter = (outcome) => {
      schedule.drilled(outcome);
      return (schedule.drillDueMs() - nowMs) / MINUTE_MS;
    };
    const fail = () => minutesAfter({ drillError: 'etcdserver: no leader' });
    expect(Array.from({ length: 7 }, fail)).to.deep.equal([2, 4, 8, 16, 32, 60, 60]);
    expect(minutesAfter({ lastProven: { name: 'b', atMs: nowMs } })).to.equal(1440);
    expect(fail()).to.equal(2);
  });
});

describe('a pause in the schedule', () => {
  it('is not drawn out by a clock that is set back', () => {
    let nowMs = 1e12;
    const parts = { clock: { wallMs: () => nowMs }, random: { fraction: () => 0.5 } };
    const schedule = new Schedule({ intervalMs: 15 * MINUTE_MS, drillIntervalMs: 0, ...parts });
    const areDue = () =>
      [schedule.backupDueMs(undefined), schedule.surveyDueMs, schedule.pruneDueMs].map((ms) => ms <= nowMs);
    schedule.backupFailed('the store does not answer');
    schedule.surveyFailed();
    schedule.pruned([]);
    expect(areDue()).to.eql([false, false, false]);
    nowMs -= 2 * 1440 * MINUTE_MS;
    expect(areDue()).to.eql([true, true, true]);
  });
});
