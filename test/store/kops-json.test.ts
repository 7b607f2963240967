import { expect } from 'chai';
import fc from 'fast-check';
import { listCommands, queueRestore } from '../../src/store/commands.js';
import { readSpec, SPEC_KEY } from '../../src/store/control-files.js';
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
