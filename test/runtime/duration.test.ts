import { expect } from 'chai';
import fc from 'fast-check';
import { formatDuration, parseDurationMs } from '../../src/runtime/duration.js';

const UNITS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, y: 31_536_000_000 };
const part = fc.record({ amount: fc.nat(999), unit: fc.constantFrom(...Object.keys(UNITS)) });
const parts = fc
  .array(part, { minLength: 1, maxLength: 5 })
  .filter((list) => !list.some(({ unit }, at) => unit === 'y' && list[at + 1]?.unit === 'm'));
const written = (list, gap = '') => list.map(({ amount, unit }) => amount + unit).join(gap);

describe('any duration', () => {
  it('is the sum of its parts, whatever the case and the spaces', () => {
    const property = fc.property(parts, fc.constantFrom('', ' '), fc.boolean(), (list, gap, upper) => {
      const text = `${gap}${written(list, gap)}\r\n`;
      const sumMs = list.reduce((sum, { amount, unit }) => sum + amount * UNITS[unit], 0);
      expect(parseDurationMs(upper ? text.toUpperCase().replaceAll('M', 'm') : text)).to.equal(sumMs);
    });
    fc.assert(property, { seed: 1 });
  });

  it('is refused with anything left over, never read in part', () => {
    const rest = fc.constantFrom('5', 'x', ',5s', '-1s', 'ec', '.', '1w');
    fc.assert(
      fc.property(parts, rest, (list, rest) => parseDurationMs(written(list) + rest) === undefined),
      { seed: 2 },
    );
  });

  it('is a finite number or refused', () => {
    const piece = fc.oneof(
      fc.string({ maxLength: 2 }),
      fc.constantFrom('9'.repeat(40), '.', '-', 'e9', 'y', 's'),
    );
    const property = fc.property(fc.array(piece), (pieces) =>
      Number.isFinite(parseDurationMs(pieces.join('')) ?? 0),
    );
    fc.assert(property, { seed: 3, numRuns: 1000 });
  });

  it('reads back as it was shown, to within the units that were left out', () => {
    const property = fc.property(
      fc.nat(9999),
      fc.constantFrom(...Object.values(UNITS), 7, 777),
      (count, unitMs) => {
        const ms = count * unitMs;
        expect(parseDurationMs(formatDuration(ms))).to.be.closeTo(ms, ms < 1000 ? 0 : Math.max(500, ms / 24));
      },
    );
    fc.assert(property, { seed: 4, numRuns: 1000 });
  });

  it('is refused if it could mean months', () => {
    for (const text of ['6M', '1.5M', '1Y6M', '1y6m', '1y 6m', '6M15d', 'P6M', '6mo'])
      expect(parseDurationMs(text), text).to.equal(undefined);
  });

  it('is refused past 64 characters', () => {
    expect(parseDurationMs('1s'.repeat(32))).to.equal(32_000);
    expect(parseDurationMs('1s'.repeat(33))).to.equal(undefined);
  });
});
