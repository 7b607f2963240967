import { readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect } from 'chai';
import fc from 'fast-check';
import { entryKey, listEntries } from '../../src/journal/entries.js';
import { readJournal } from '../../src/journal/read.js';
import { decodeRecords } from '../../src/journal/records.js';
import { putSealed, unpackSegment, wrapSegment } from '../../src/journal/segment.js';
import { mergeSegments, planMerges, planRetention } from '../../src/journal/upkeep.js';
import { collect, failure, lineage, workbench } from '../archive/workbench.js';
import { changesOf, planter, sealChanges, timeOf } from './planted.js';

describe('journal segments', () => {
  const bench = workbench();
  const { segment } = planter(bench);
  const reader = (first, last) =>
    readJournal(bench.store, lineage, { first: BigInt(first), last: BigInt(last) });
  const read = async (first, last) => (await collect(reader(first, last))).flat();
  const list = () => listEntries(bench.store, lineage);
  const recordsOf = async (changes) => {
    const { body } = await sealChanges(lineage, changes);
    return gunzipSync(body.subarray(body.indexOf('\n') + 1, -32));
  };
  const extents = (entries) => entries.map(({ first, last }) => `${first}-${last}`);

  it('reads back any records, however the stream is cut', async () => {
    const bytes = (minLength) =>
      fc.oneof(fc.uint8Array({ minLength }).map(Buffer.from), fc.constant(Buffer.alloc(3000, 'long')));
    const event = fc
      .record({
        key: bytes(1),
        value: fc.option(bytes(0), { nil: undefined }),
        lease: fc.oneof(fc.constant(0n), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)),
      })
      .map((event) => ({ ...event, ttlSeconds: Number(BigInt.asUintN(32, event.lease)) }));
    const change = fc.record({
      revision: fc.bigInt(1n, 2n ** 63n - 1n),
      receivedMs: fc.maxSafeNat(),
      events: fc.array(event, { minLength: 1 }),
    });
    const property = fc.asyncProperty(
      fc.array(change, { minLength: 1 }),
      fc.integer({ min: 1, max: 9999 }),
      async (changes, size) => {
        const all = await recordsOf(changes);
        async function* chunks() {
          for (let at = 0; at < all.length; at += size) yield all.subarray(at, at + size);
        }
        expect((await collect(decodeRecords(chunks()))).flat()).to.deep.equal(changes);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 50 });
  });

  it('gives exactly the revisions of its name or calls itself damaged, whatever its records hold', async () => {
    const sound = await recordsOf(changesOf(2, 4));
    const edits = fc.array(fc.tuple(fc.nat(sound.length - 1), fc.nat(255)), { maxLength: 3 });
    const entry = { key: 'a.segment', first: 2n, last: 4n };
    const property = fc.asyncProperty(edits, fc.nat(4 * sound.length), async (bytes, length) => {
      const records = Buffer.from(sound);
      for (const [at, byte] of bytes) records[at] = byte;
      const outcome = await collect(unpackSegment(entry, gzipSync(records.subarray(0, length)))).then(
        (batches) => batches.flatMap((changes) => changes.map(({ revision }) => revision)).join(),
        (error) => error.code,
      );
      expect(outcome).to.be.oneOf(['2,3,4', 'damaged']);
    });
    await fc.assert(property, { seed: 2, numRuns: 300 });
  });

  it('names a segment with any byte changed or cut off', async () => {
    const { key, body } = await segment(2, 4);
    for (let at = 0; at < body.length; at += 5) {
      for (const spoilt of [
        body.map((byte, index) => (index === at ? byte ^ 1 : byte)),
        body.subarray(0, at),
      ]) {
        writeFileSync(bench.file('store', key), spoilt);
        await failure(read(2, 2), 'damaged', new RegExp(key));
      }
    }
  });

  it('refuses a newer format, the content of another name, and a record past the limit', async () => {
    const [one, two] = [await segment(2, 4), await segment(5, 6)];
    writeFileSync(bench.file('store', two.key), one.body);
    await failure(read(5, 6), 'damaged', /it holds revisions 2 to 4/);
    const file = bench.file('store', one.key);
    writeFileSync(file, readFileSync(file, 'latin1').replace('"format":1', '"format":2'), 'latin1');
    await failure(read(2, 4), 'damaged', /has format 2/);
    const huge = gzipSync(Buffer.alloc(100, 0xff));
    await putSealed(bench.store, await wrapSegment(lineage, { first: 7n, last: 7n, timeMs: 1 }, [huge]));
    await failure(read(7, 7), 'damaged', /a record claims 4294967295 bytes/);
    truncateSync(file, 545 * 2 ** 20);
    await failure(read(2, 4), 'damaged', /larger than any segment can be/);
  });

  it('names a missing segment rather than skip it', async () => {
    const [, middle] = [await segment(2, 4), await segment(5, 7), await segment(8, 9)];
    rmSync(bench.file('store', middle.key));
    await failure(read(2, 9), 'damaged', /revisions 5 to 7 is missing from journal\/000001-first/);
  });

  it("merges two writers' overlapping segments under a reader", async () => {
    for (const [first, last] of [
      [2, 4],
      [2, 3],
      [4, 8],
      [5, 6],
      [7, 10],
      [20, 21],
      [22, 23],
      [301, 302],
      [303, 304],
    ]) {
      await segment(first, last);
    }
    const reading = reader(2, 10);
    const { value: begun } = await reading.next();
    for (const parts of planMerges(await list(), timeOf(310)))
      await mergeSegments(bench.store, lineage, parts);
    expect(extents(await list())).to.deep.equal(['2-10', '20-23', '301-302', '303-304']);
    expect([...begun, ...(await collect(reading)).flat()]).to.deep.equal(changesOf(2, 10));
    expect(planMerges(await list(), timeOf(310))).to.be.empty;
  });

  it('stays within a day of its window, where the policy keeps no backup for that long', () => {
    const DAY = 24 * 3600;
    let [bases, entries] = [[], []];
    for (let now = 3600; now < 10 * DAY; now += 3600) {
      const extent = { kind: 'segment', first: BigInt(now - 3599), last: BigInt(now), timeMs: timeOf(now) };
      entries.push({ ...extent, key: entryKey(lineage, extent), sizeBytes: 1 });
      bases.push({ name: `b${now}`, revision: BigInt(now - 900), timeMs: timeOf(now - 900), lineage });
      const window = { current: lineage, sinceMs: timeOf(now - 2 * DAY), inUse: new Set() };
      const { expired, pinned } = planRetention(bases, entries, window);
      entries = entries.filter((entry) => !expired.includes(entry));
      bases = bases.filter(({ name }) => pinned.includes(name));
      expect(now - Number(entries[0].last)).to.be.at.most(3 * DAY + 3600);
      if (now > 3 * DAY) expect(bases[0].timeMs).to.be.at.most(window.sinceMs);
      expect(bases).to.have.length.within(1, 5);
    }
  });

  it('keeps the window, the backup it starts from, and what a restore is using', async () => {
    for (const first of [11, 21, 31, 41]) await segment(first, first + 9);
    const bases = [10, 25, 45].map((n) => ({
      name: `b${n}`,
      revision: BigInt(n),
      timeMs: timeOf(n),
      lineage,
    }));
    const entries = await list();
    const plan = (since, { inUse = [], current = lineage, more = [] } = {}) => {
      const window = { current, sinceMs: timeOf(since), inUse: new Set(inUse) };
      const { expired, pinned } = planRetention([...bases, ...more], entries, window);
      return [extents(expired).join(), pinned.join()];
    };
    expect(plan(5)).to.deep.equal(['', 'b10']);
    expect(plan(40)).to.deep.equal(['11-20', 'b25']);
    expect(plan(40, { inUse: ['b10'] })).to.deep.equal(['', 'b10']);
    expect(plan(999)).to.deep.equal(['11-20,21-30,31-40', 'b45']);
    for (const revision of [41n, 47n, 50n]) {
      const afterClockWentBack = [{ name: 'late', revision, timeMs: timeOf(1), lineage }];
      expect(plan(40, { more: afterClockWentBack })).to.deep.equal(plan(40));
    }
    const current = { ...lineage, epoch: 2, token: 'second' };
    expect(plan(999, { current })).to.deep.equal(plan(999));
    const more = [{ name: 'next', revision: 99n, timeMs: timeOf(99), lineage: current }];
    expect(plan(999, { current, more })).to.deep.equal(['11-20,21-30,31-40,41-50', '']);
  });
});
