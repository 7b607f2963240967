import { expect } from 'chai';
import { table } from '../../src/ctl/output/layout.js';

it('a long table keeps every row, and the same columns from top to bottom', () => {
  const rows = Array.from({ length: 250 }, (_, n) => [n === 240 ? 'a longer name' : `n${n}`, `text ${n}`]);
  const lines = table(['NAME', 'TEXT'], rows, { colours: { dim: String }, columns: 80 });
  expect(lines).to.deep.equal([['NAME', 'TEXT'], ...rows].map(([name, text]) => name.padEnd(15) + text));
});

it('a table keeps its columns where only some rows are coloured or wrapped', () => {
  const rows = Array.from({ length: 250 }, (_, n) => [`n${n}`, 'good']);
  rows[120][0] = '\x1b[31mn120\x1b[39m';
  rows[240][1] = 'too long for the last column';
  const lines = table(['NAME', 'TEXT'], rows, { colours: { dim: String }, columns: 22 });
  expect([1, 121, 122, 241, 242].map((at) => lines[at])).to.deep.equal([
    'n0    good',
    '\x1b[31mn120\x1b[39m  good',
    'n121  good',
    'n240  too long for the',
    '      last column',
  ]);
});
