import { expect } from 'chai';
import { backupsDegraded, backupWarnings } from '../../src/cluster/backup-facts.js';

const HOUR = 3_600_000;
const well = {
  updatedMs: 0,
  sinceMs: 0,
  intervalMs: HOUR,
  drillIntervalMs: 24 * HOUR,
  newest: { name: 'b', takenMs: 100 * HOUR, sizeBytes: 1 },
  lastProven: { name: 'a', atMs: 80 * HOUR },
  failures: 0,
  pruneErrors: [],
  pruneErrorCount: 0,
};

describe('warnings about backups', () => {
  it('allows one missed interval, and is degraded after that', () => {
    expect([backupWarnings(well, 102 * HOUR), backupsDegraded(well, 102 * HOUR)]).to.deep.equal([[], false]);
    expect(backupWarnings(well, 103 * HOUR)).to.deep.equal([
      'the newest backup, b, is 3h old, though one is due every 1h',
    ]);
    expect(backupsDegraded(well, 103 * HOUR)).to.be.true;
  });

  it('gives a new cluster time for its first backup', () => {
    const fresh = { ...well, newest: undefined, lastProven: undefined };
    expect(backupWarnings(fresh, HOUR)).to.deep.equal([]);
    expect(backupWarnings(fresh, 3 * HOUR)).to.deep.equal(['there is no backup, though one is due every 1h']);
  });

  it('says when nothing has been proven, unless the drill is off', () => {
    const unproven = { ...well, lastProven: undefined };
    expect(backupWarnings(unproven, 100 * HOUR)).to.deep.equal([
      'no backup has been proven by a drill for 4d4h',
    ]);
    expect(backupWarnings({ ...unproven, drillIntervalMs: 0 }, 100 * HOUR)).to.deep.equal([]);
  });
});
