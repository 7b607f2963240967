import { expect } from 'chai';
import fc from 'fast-check';
import { keyText, parseKey } from '../../src/snapshot/key-text.js';
import { printable } from '../../src/options/terminal-text.js';
import { ctl } from '../ctl/run-ctl.js';

describe('a key as text', () => {
  const piece = fc.oneof(
    fc.uint8Array({ minLength: 1, maxLength: 2 }),
    fc.string({ unit: 'binary', minLength: 1, maxLength: 1 }),
    fc.constantFrom('"', '\\', 'x41', ' ', '\n', 'é', 'e\u0301', '\ufffd', '\ufeff', '\u202e'),
  );
  const anyKey = fc
    .array(piece, { minLength: 1, maxLength: 5 })
    .map((pieces) => Buffer.concat(pieces.map((each) => Buffer.from(each))));

  it('reads back as the same bytes, and needs no more escaping in a terminal', () => {
    const readsBack = fc.property(anyKey, (key) => {
      const shown = keyText(key, { json: false });
      for (const text of [shown, keyText(key, { json: true })]) expect(parseKey(text)).to.deep.equal(key);
      expect(printable(shown).normalize().trim()).to.equal(shown);
    });
    fc.assert(readsBack, { seed: 1, numRuns: 3000 });
  });

  it('is in quotes only where it could be taken for another', () => {
    for (const [key, inTerminal, inJson = key] of [
      ['/café/a b\\n"', '/café/a b\\n"'],
      ['/a\n', '"/a\\x0a"'],
      ['/a ', '"/a\\x20"'],
      ['/a\u200b', '"/a\\xe2\\x80\\x8b"'],
      ['"a"', '"a"'],
      ['"\\x41"', '"\\x22\\x5cx41\\x22"', '"\\x22\\x5cx41\\x22"'],
      [[0x5c, 0xff], '"\\x5c\\xff"', '"\\x5c\\xff"'],
    ]) {
      const texts = [false, true].map((json) => keyText(Buffer.from(key), { json }));
      expect(texts).to.deep.equal([inTerminal, inJson]);
    }
  });

  it('is taken as it is unless it spells a byte, and refused where bytes were lost on the way', async () => {
    expect(() => parseKey('/a\ufffd')).to.throw('is not UTF-8');
    for (const text of ['"\\xf"', '"\\n"', '"a"b"', '"a"']) expect(parseKey(text).toString()).to.equal(text);
    const { exit, stderr } = await ctl('restore latest --prefix=');
    expect(stderr).to.include('--prefix is empty');
    expect(exit).to.equal(2);
  });
});
