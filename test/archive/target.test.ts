import { expect } from 'chai';
import { parseTarget, targetText } from '../../src/api/backups/target.js';

describe('a target as an operator types it', () => {
  const now = { nowMs: Date.parse('2026-03-01T12:00:00Z'), offsetMinutesAt: () => 60 };

  it('is a backup, a moment or the running cluster, and reads the same on another host', () => {
    for (const [typed, kind, text] of [
      [' 2026-03-01T10:15:00Z-000042/ ', 'backup', '2026-03-01T10:15:00Z-000042'],
      ['before-the-move', 'backup', 'before-the-move'],
      ['2026-03-01 11:15+01:00', 'time', '2026-03-01T10:15:00Z'],
      ['10m ago', 'time', '2026-03-01T11:50:00Z'],
      ['48,213', 'revision', '48213'],
      ['Latest', 'latest', 'latest'],
      ['LIVE', 'live', 'live'],
    ]) {
      const target = parseTarget(typed, now);
      expect([target.kind, targetText(target)]).to.deep.equal([kind, text]);
      expect(parseTarget(text, { ...now, nowMs: now.nowMs + 5000 })).to.deep.equal(target);
    }
  });

  it('is refused in the terms of what it was meant to be', () => {
    expect(() => parseTarget('2026-03-01 10:15', now)).to.throw('has no time zone');
    expect(() => parseTarget('ages ago', now)).to.throw('is not a time');
    expect(() => parseTarget('0', now)).to.throw('is not a revision');
    for (const name of ['../x', '', 'control'])
      expect(() => parseTarget(name, now)).to.throw('is not a backup name');
  });
});
