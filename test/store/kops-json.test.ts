import { expect } from 'chai';
import fc from 'fast-check';
import { AS_READ } from '../../src/cluster/record.js';
import { listCommands, queueRestore } from '../../src/store/commands.js';
import { PAUSE_KEY, readPause, readSpec, SPEC_KEY } from '../../src/store/control-files.js';
import { readRecord, RECORD_KEY, swapRecord } from '../../src/store/record-object.js';
import { threeVoters } from '../cluster/story.js';
import { fails } from './contract.js';
import { MemoryStore } from './memory-store.js';

const spec = fc.record(
  { memberCount: fc.nat(99), etcdVersion: fc.stringMatching(/^3\.\d\.\d{1,2}$/) },
  { noNullPrototype: true },
);
const key = fc.constantFrom(
  'memberCount',
  'member_count',
  'etcdVersion',
  'restoreBackup',
  'clusterSpec',
  'backup',
  'timestamp',
);
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(fc.jsonValue({ maxDepth: 0 }), spec, fc.dictionary(key, tie('value'), { maxKeys: 3 })),
}));
const anyBody = fc.oneof(
  value.map((each) => JSON.stringify(each)),
  fc.uint8Array().map(Buffer.from),
);

async function storeWith(key, body) {
  const store = new MemoryStore();
  await store.put(key, body);
  return store;
}

describe('any control file', () => {
  it('gives the same spec however it was typed and saved', () => {
    const style = fc.record({
      mark: fc.constantFrom('', '\uFEFF'),
      gap: fc.constantFrom('', ' ', '\r\n', '\n\n\t'),
      names: fc.constantFrom(
        ['memberCount', 'etcdVersion'],
        ['member_count', 'etcd_version'],
        ['MemberCount', 'ETCDVERSION'],
      ),
      quote: fc.constantFrom('', '"'),
    });
    const property = fc.asyncProperty(spec, style, async (spec, { mark, gap, names, quote }) => {
      const count = quote + spec.memberCount + quote;
      const tokens = [
        mark,
        '{',
        `"${names[1]}"`,
        ':',
        `"${spec.etcdVersion}"`,
        ',',
        `"${names[0]}"`,
        ':',
        count,
        '}',
        '',
      ];
      expect(await readSpec(await storeWith(SPEC_KEY, tokens.join(gap)))).to.deep.equal(spec);
    });
    return fc.assert(property, { seed: 1 });
  });

  it('is a whole spec or is called damaged, and never counts as absent', () => {
    const property = fc.asyncProperty(anyBody, async (body) => {
      await readSpec(await storeWith(SPEC_KEY, body)).then(
        (read) =>
          expect([Number.isInteger(read.memberCount), typeof read.etcdVersion]).to.deep.equal([
            true,
            'string',
          ]),
        (error) => expect(error.code).to.equal('damaged'),
      );
    });
    return fc.assert(property, { seed: 2, numRuns: 500 });
  });

  it('counts as a pause', () => {
    const property = fc.asyncProperty(anyBody, async (body) => {
      expect(await readPause(await storeWith(PAUSE_KEY, body))).to.equal(true);
    });
    return fc.assert(property, { seed: 4 });
  });

  it('is listed, and hides no queued restore beside it', () => {
    const property = fc.asyncProperty(anyBody, spec, fc.nat(), async (body, spec, wallMs) => {
      const store = await storeWith('control/other/_command.json', body);
      const queued = await queueRestore(store, { backup: '2026-03-01T10:15:00Z-000042', spec, wallMs });
      const { commands, unreadable } = await listCommands(store);
      expect(commands).to.deep.include(queued);
      expect([...commands, ...unreadable]).to.have.length(2);
    });
    return fc.assert(property, { seed: 3, numRuns: 300 });
  });
});

describe('any record', () => {
  const record = fc
    .record({
      highestRevision: fc.bigInt(0n, 2n ** 63n - 1n),
      serial: fc.nat(),
      retiredTokens: fc.array(fc.string()),
      clusterName: fc.string({ unit: 'binary' }),
    })
    .map((fields) => ({ ...threeVoters().record, ...fields }));

  async function stored(record) {
    const store = new MemoryStore();
    await swapRecord(store, record, undefined);
    return store;
  }

  it("reads back as it was written, with its text and without what only a volume's copy holds", () => {
    const property = fc.asyncProperty(record, async (record) => {
      const store = await stored({ ...record, signingKey: 'secret' });
      const text = (await store.get(RECORD_KEY)).body.toString();
      expect((await readRecord(store)).record).to.deep.equal({
        ...record,
        signature: JSON.parse(text).signature,
        signingKey: undefined,
        overtakenBy: undefined,
        [AS_READ]: text,
      });
      expect(text).not.to.contain('secret');
    });
    return fc.assert(property, { seed: 5 });
  });

  it('is called damaged when it is cut short, has lost a field or is something else', () => {
    const property = fc.asyncProperty(record, fc.nat(), anyBody, async (record, place, other) => {
      const { body } = await (await stored(record)).get(RECORD_KEY);
      const fields = Object.entries(JSON.parse(body.toString()));
      const lacking = JSON.stringify(Object.fromEntries(fields.toSpliced(place % fields.length, 1)));
      for (const damaged of [body.subarray(0, place % body.length), lacking, other])
        await fails(readRecord(await storeWith(RECORD_KEY, damaged)), 'damaged', RECORD_KEY);
    });
    return fc.assert(property, { seed: 6, numRuns: 200 });
  });
});
