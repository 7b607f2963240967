import { expect } from 'chai';
import { HistoryNotes } from '../../src/node/history-notes.js';
import { silentLog } from '../../src/runtime/log.js';
import { systemRandom } from '../../src/runtime/random.js';
import { SteppedClock } from '../election/stepped-clock.js';

describe('lines for the history', () => {
  it('outlast a time without a leader, and arrive once and in order', async () => {
    const [clock, taken] = [new SteppedClock(), []];
    const askLeader = async (ask) => {
      if (clock.monotonicMs() < 600_000) throw new Error('the daemons have no leader');
      taken.push(ask);
    };
    const runtime = { clock, random: systemRandom, log: silentLog };
    const notes = new HistoryNotes(runtime, askLeader, new AbortController().signal);
    notes.add('pause', 'alice');
    await clock.pass(599_000);
    notes.add('resume', 'bob');
    await clock.pass(60_000);
    expect(taken).to.eql([
      { note: 'pause', by: 'alice' },
      { note: 'resume', by: 'bob' },
    ]);
  });
});
