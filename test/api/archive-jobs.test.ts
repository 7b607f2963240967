import { Readable } from 'node:stream';
import { expect } from 'chai';
import { ArchiveJobs, DUTY_WAIT_MS } from '../../src/api/services/archive-jobs.js';
import { SteppedClock } from '../election/stepped-clock.js';

describe('a call for the daemon with the backup duty', () => {
  it('waits for the duty to return, where it has run out unnoticed', async () => {
    const clock = new SteppedClock();
    let [isChosen, hasFacts] = [false, true];
    const duty = {
      review: () => void (hasFacts = isChosen),
      runner: { facts: () => (hasFacts ? {} : undefined) },
      appointed() {},
    };
    let handle;
    const router = {
      context: { clock },
      server: { stream: (_method, _role, handler) => (handle = handler) },
      daemon: () => ({ duty, self: { name: 'etcd-a' } }),
      status: async () => ({}),
    };
    const ranOnDuty = [];
    new ArchiveJobs(router as never).serveOnDuty({} as never, DUTY_WAIT_MS, async () => {
      ranOnDuty.push(isChosen);
    });
    const replies = handle({ local: false }, new AbortController().signal, { name: 'alice' });
    const ended = Readable.from(replies).toArray();
    await clock.pass(1000);
    isChosen = true;
    duty.review();
    await clock.pass(1000);
    await ended;
    expect(ranOnDuty).to.deep.equal([true]);
  });
});
