import { expect } from 'chai';
import fc from 'fast-check';
import { renderBlock, withBlock } from '../../src/network/hosts-block.js';

const entries = fc.array(
  fc.record({
    host: fc.stringMatching(/^[a-z][a-z.-]{0,8}$/),
    address: fc.oneof(fc.ipV4(), fc.constant('fd00::1')),
  }),
  { maxLength: 4 },
);
const [BEGIN] = renderBlock('etcd', []);
/** Other people's lines, among them a begin marker whose end was deleted. */
const line = fc.oneof(
  fc.string({ maxLength: 20 }),
  fc.constantFrom('', '127.0.0.1 localhost', '# note', BEGIN),
);
const file = fc
  .tuple(fc.array(line), fc.constantFrom('\n', '\r\n'), fc.boolean())
  .map(([lines, end, isFinished]) => lines.join(end) + (isFinished ? end : ''));
const edits = fc.array(fc.tuple(fc.constantFrom('etcd', 'etcd-events'), entries), { minLength: 1 });
const filled = (text) => text.split('\n').filter((each) => each.trim());

describe('any hosts file', () => {
  it("keeps its own lines and each cluster's last block through any edits, and then needs no write", () => {
    const property = fc.property(file, edits, (original, list) => {
      const blocks = new Map();
      let text = original;
      for (const [cluster, hosts] of list) {
        blocks.set(cluster, renderBlock(cluster, hosts));
        text = withBlock(text, blocks.get(cluster));
      }
      let rest = text;
      for (const block of blocks.values()) {
        expect(withBlock(text, block)).to.equal(text);
        expect(text).to.contain(`${block.join('\n')}\n`);
        rest = rest.replace(`${block.join('\n')}\n`, '');
      }
      expect(filled(rest)).to.deep.equal(filled(original));
      expect(rest.length - original.length, 'blank lines added').to.be.at.most(4);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('gets exactly one name on one line from any text, or a refusal', () => {
    const piece = fc.oneof(fc.string({ maxLength: 2 }), fc.constantFrom('a', '\n', '\t', '#', '\r'));
    const property = fc.property(fc.array(piece, { maxLength: 3 }), (pieces) => {
      let block;
      try {
        block = renderBlock('etcd', [{ host: pieces.join(''), address: '10.0.0.1' }]);
      } catch (error) {
        expect(error.code).to.equal('usage');
      }
      if (block) expect(block.slice(1, -1).join('\n')).to.match(/^10\.0\.0\.1\t[^\s#]+$/);
    });
    fc.assert(property, { seed: 2, numRuns: 500 });
  });
});
