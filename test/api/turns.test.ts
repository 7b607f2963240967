import { expect } from 'chai';
import { repliesOf } from '../../src/api/backups/replies.js';
import { Turns } from '../../src/api/services/turns.js';
import { SteppedClock } from '../election/stepped-clock.js';
import { fails } from '../store/contract.js';

describe('a command whose output lies unread in a pager', () => {
  it('keeps its turn until another command waits, and is then told that its output is not complete', async () => {
    const clock = new SteppedClock();
    const turns = new Turns(clock);
    const paged = repliesOf<{ line?: number; progress?: undefined }>(
      new AbortController().signal,
      (given) => {
        const caller = turns.givingWay(given);
        return turns.take(caller, async () => {
          for (let line = 0; line < 100; line++) await caller.send({ line });
        });
      },
    );
    const ran: string[] = [];
    const ask = (name: string, signal: AbortSignal) =>
      void turns.take({ signal, step: () => () => {} }, async () => void ran.push(name));
    await paged.next();
    await clock.pass(60_000);
    ask('one that has left', AbortSignal.abort());
    await clock.pass(60_000);
    ask('undelete', new AbortController().signal);
    await clock.pass(0);
    expect(ran).to.deep.equal([]);
    await clock.pass(10_000);
    expect(ran).to.deep.equal(['undelete']);
    const readOn = async () => {
      while (!(await paged.next()).done);
    };
    await fails(readOn(), 'failed', 'the output is not complete');
  });
});
