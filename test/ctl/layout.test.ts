import { expect } from 'chai';
import { table } from '../../src/ctl/output/layout.js';

it('a long table keeps every row, and the same columns from top to bottom', () => {
  const rows = Array.from({ length: 250 }, (_, n) => [n === 240 ? 'a longer name' : `n${n}`, `text ${n}`]);
  const lines = table(['NAME', 'TEXT'], rows, { colours: { dim: String }, columns: 80 });
  expect(lines).to.deep.equal([['NAME', 'TEXT'], ...rows].map(([name, text]) => name.padEnd(15) + text));
});
