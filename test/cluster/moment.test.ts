import { expect } from 'chai';
import fc from 'fast-check';
import { formatTime, parseMoment, parseRevision, parseTime } from '../../src/cluster/moment.js';

const now = { nowMs: Date.parse('2026-03-01T12:00:00Z'), offsetMinutesAt: () => 330 };
const times = fc.integer({ min: 86_400_000, max: now.nowMs });

function refusal(parse) {
  try {
    parse();
  } catch (error) {
    expect(error.code).to.equal('usage');
    return error;
  }
  expect.fail('it was accepted');
}

describe('moments as people type them', () => {
  it('reads every common spelling of one time alike', () => {
    const spellings = [
      '2026-03-01T11:50:00Z',
      '\ufeff 2026-03-01t11:50:00z\r\n',
      '2026-03-01 11:50Z',
      '2026-3-1\u00a011:50:00 UTC',
      '2026-03-01 12:50:00 +0100 CET',
      '2026-03-01 06:50\u221205',
      '2026-03-01T11:50:00,000000123+00:00',
      '10m ago',
      '10 Minutes  ago',
      '9 min 60 secs ago',
    ];
    for (const text of spellings) expect(parseTime(text, now), text).to.equal(now.nowMs - 600_000);
  });

  it('reads any time in any zone', () => {
    const zones = fc.integer({ min: -12 * 60, max: 14 * 60 });
    const property = fc.property(times, zones, fc.constantFrom('T', ' '), (timeMs, offset, separator) => {
      const local = new Date(timeMs + offset * 60_000).toISOString().slice(0, -1).replace('T', separator);
      const zone = new Date(Math.abs(offset) * 60_000).toISOString().slice(11, 16);
      expect(parseTime(`${local}${offset < 0 ? '-' : '+'}${zone}`, now)).to.equal(timeMs);
      expect(parseTime(formatTime(timeMs), now)).to.equal(timeMs);
    });
    fc.assert(property, { seed: 1 });
  });

  it('refuses a time with no zone, and offers two spellings that it accepts', () => {
    const property = fc.property(times, (timeMs) => {
      const { hint } = refusal(() => parseTime(formatTime(timeMs).slice(0, -1), now));
      const offered = hint.match(/\d{4}-\S+/g).map((text) => parseTime(text, now));
      expect(offered).to.deep.equal([timeMs, timeMs - 330 * 60_000]);
    });
    fc.assert(property, { seed: 2 });
  });

  it('names what is wrong', () => {
    const cases = {
      '2026-02-30T10:00Z': /no such day/,
      '2026-02-01T24:00Z': /no such day or hour/,
      '2026-02-01T10:00+25:00': /no such zone/,
      '2026-02-01': /no time zone/,
      '2026-03-02T10:00Z': /in the future/,
      '01/02/2026 10:00Z': /not a time/,
      '2026-02-01 10:00 CET': /not a time/,
      '10m': /not a time/,
      '-5m ago': /not a time/,
      '6M ago': /months or minutes/,
      '1 month ago': /not a time/,
      [`2026-02-01T10:00:00.${'0'.repeat(100)}Z`]: /not a time/,
      '99999999y ago': /before 1970/,
    };
    for (const [text, why] of Object.entries(cases)) {
      expect(refusal(() => parseTime(text, now)).message).to.match(why);
    }
    for (const text of ['0', '-1', '1.5', '12,34', '', '9'.repeat(19)]) refusal(() => parseRevision(text));
  });

  it('fails on any other text only as wrong usage', () => {
    const property = fc.property(
      fc.string({ unit: fc.constantFrom(...'0129-:Tz +.m', 'ago', '2026-') }),
      (text) => {
        let moment;
        try {
          moment = parseMoment(text, now);
        } catch (error) {
          return error.code === 'usage';
        }
        return moment.kind !== 'time' || Number.isSafeInteger(moment.timeMs);
      },
    );
    fc.assert(property, { seed: 3, numRuns: 1000 });
  });

  it('tells the three kinds apart', () => {
    expect(['Latest', '1,000,048,213', 'now'].map((text) => parseMoment(text, now))).to.deep.equal([
      { kind: 'latest' },
      { kind: 'revision', revision: 1_000_048_213n },
      { kind: 'time', timeMs: now.nowMs },
    ]);
  });
});
