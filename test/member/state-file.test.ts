import { expect } from 'chai';
import fc from 'fast-check';
import { decodeState, encodeState } from '../../src/member/state-file.js';

const text = fc.string({ unit: 'grapheme', maxLength: 12 });
const urls = fc.array(text, { maxLength: 2 });
const plain = (fields) => fc.record(fields, { noNullPrototype: true });
const membership = plain({
  token: fc.stringMatching(/^[\w-]{1,22}$/),
  etcdVersion: text,
  founding: fc.boolean(),
  quarantined: fc.boolean(),
  nodes: fc.array(plain({ name: text, urls: plain({ peer: urls, client: urls, quarantine: urls }) }), {
    maxLength: 3,
  }),
});

describe('any state file', () => {
  it('reads back as it was written, also with a field that a later kOps adds', () => {
    const laterField = Buffer.from([0xa0, 0x06, 0x01]);
    const property = fc.property(membership, (state) => {
      expect(decodeState(encodeState(state), 'state')).to.deep.equal(state);
      expect(decodeState(Buffer.concat([encodeState(state), laterField]), 'state')).to.deep.equal(state);
    });
    fc.assert(property, { seed: 1 });
  });

  it('is called damaged, or else names a plain directory, when a byte is changed or its end is lost', () => {
    const property = fc.property(membership, fc.nat(), fc.option(fc.nat(255)), (state, place, byte) => {
      const whole = encodeState(state);
      const at = place % whole.length;
      const bytes = byte === null ? whole.subarray(0, at) : whole.fill(byte, at, at + 1);
      let token;
      try {
        token = decodeState(bytes, '/volume/state')?.token;
      } catch (error) {
        expect(error).to.include({ code: 'damaged', message: '/volume/state is not a readable state file' });
      }
      if (token !== undefined) expect(token).to.match(/^[\w-]+$/);
    });
    fc.assert(property, { seed: 2, numRuns: 1000 });
  });
});
