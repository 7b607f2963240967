import { expect } from 'chai';
import { keyLog } from '../../src/api/backups/key-log.js';
import { repliesOf } from '../../src/api/backups/replies.js';
import { planter, timeOf } from '../journal/planted.js';
import { collect, failure, workbench } from './workbench.js';

describe('searching the journal', () => {
  const bench = workbench();
  const { segment, gap, backup } = planter(bench);

  it('names every part that it could not search, the last one too, and tells a gap from a missing segment', async () => {
    backup(1);
    await Promise.all([segment(2, 3), gap(4, 5), segment(6, 6), segment(8, 8), gap(9, 12)]);
    const request = { key: Buffer.from('k'), isPrefix: true };
    const replies = repliesOf(new AbortController().signal, (caller) => keyLog(bench, request, caller));
    const { events, gaps } = (await collect(replies)).find(({ log }) => log).log;
    expect(events.map(({ revision }) => revision)).to.deep.equal([2n, 3n, 6n, 8n]);
    expect(gaps).to.deep.equal([
      'revisions 4 to 5 fall in a gap of the journal',
      'the journal segment for revisions 7 to 7 is missing from journal/000001-first/',
      'revisions 9 to 12 fall in a gap of the journal',
    ]);
  });

  it('keeps to a period at both ends, and reads nothing beyond it', async () => {
    backup(1);
    await Promise.all([segment(2, 4), segment(5, 7), segment(9, 9)]);
    const search = async (from, to) => {
      const [since, until] = [from, to].map((revision) => new Date(timeOf(revision)).toISOString());
      const request = { key: Buffer.from('k'), isPrefix: true, since, until };
      const replies = repliesOf(new AbortController().signal, (caller) => keyLog(bench, request, caller));
      return (await collect(replies)).find(({ log }) => log).log;
    };
    const { events, gaps } = await search(3, 6);
    expect(events.map(({ revision }) => revision)).to.deep.equal([3n, 4n, 5n, 6n]);
    expect(gaps).to.deep.equal([]);
    await failure(search(6, 3), 'usage', /--since .* is later than --until/);
  });
});
