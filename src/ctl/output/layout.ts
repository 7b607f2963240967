import { stripVTControlCharacters } from 'node:util';
import Table from 'cli-table3';
import wrapAnsi from 'wrap-ansi';
import type { Style } from './output.js';

const GAP = '  ';
const NARROWEST_LAST_COLUMN = 16;
/** The library's time grows with the square of the rows. */
const ROWS_AT_ONCE = 100;
const BORDERS = [
  'top',
  'bottom',
  'left',
  'right',
  'mid',
  'top-mid',
  'top-left',
  'top-right',
  'bottom-mid',
  'bottom-left',
  'bottom-right',
  'left-mid',
  'right-mid',
  'mid-mid',
];

/** One line, as wide as it is long. Such text needs no library, which takes a second for 5,000 rows. */
const isPlain = (text: string): boolean => /^[ -~]*$/.test(text);

/** Aligned columns with no borders, or nothing without rows. The last one wraps to fit, so it is the place for free text. */
export function table(head: string[], rows: string[][], { colours, columns }: Style): string[] {
  if (rows.length === 0) return [];
  const widthOf = (column: number): number =>
    [head, ...rows].reduce(
      (widest, row) => Math.max(widest, stripVTControlCharacters(row[column] ?? '').length),
      0,
    );
  const widths = head.slice(0, -1).map((_title, column) => widthOf(column));
  const usedColumns = widths.reduce((sum, width) => sum + width + GAP.length, 0);
  const room = Math.max(NARROWEST_LAST_COLUMN, columns - usedColumns);
  const wrapped = (text: string): string =>
    isPlain(text) && text.length <= room ? text.trim() : wrapAnsi(text, room, { hard: true });
  const all = [
    head.map((title) => colours.dim(title)),
    ...rows.map((row) => [...row.slice(0, -1), wrapped(row.at(-1) ?? '')]),
  ];
  const lines: string[] = [];
  for (let at = 0; at < all.length; at += ROWS_AT_ONCE) {
    const piece = all.slice(at, at + ROWS_AT_ONCE);
    if (piece.every((row) => row.every(isPlain))) {
      lines.push(
        ...piece.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(GAP)),
      );
      continue;
    }
    const grid = new Table({
      chars: { ...Object.fromEntries(BORDERS.map((part) => [part, ''])), middle: GAP },
      style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
    });
    // A first row of blanks, which is not shown, gives every piece the same columns.
    grid.push([...widths.map((width) => ' '.repeat(width)), ' '], ...piece);
    lines.push(...grid.toString().split('\n').slice(1));
  }
  return lines.map((line) => line.trimEnd());
}

/** Labels in one column and their texts, wrapped, in the next. A row with no text is left out. */
export function labelled(rows: [label: string, text: string | undefined][], style: Style): string[] {
  const shown = rows.filter(([, text]) => text);
  const indent = Math.max(0, ...shown.map(([label]) => label.length)) + GAP.length;
  return shown.flatMap(([label, text = '']) => wrappedAfter(label.padEnd(indent), text, style));
}

/** Each item wrapped under its marker, which is a number unless one is given. */
export function list(items: string[], style: Style, marker?: string): string[] {
  return items.flatMap((item, index) => wrappedAfter(`  ${marker ?? `${index + 1}.`} `, item, style));
}

function wrappedAfter(label: string, text: string, { columns }: Style): string[] {
  const lines = wrapAnsi(text, Math.max(NARROWEST_LAST_COLUMN, columns - label.length)).split('\n');
  return lines.map((line, at) => (at === 0 ? label : '').padEnd(label.length) + line);
}

/** Items under a heading, or nothing if there are none. */
export function headed(heading: string, items: string[], style: Style): string[] {
  return items.length > 0 ? [style.colours.bold(heading), ...list(items, style, '-')] : [];
}

export function paragraph(text: string, { columns }: Style): string[] {
  return wrapAnsi(text, columns).split('\n');
}

/** Joins the sections that hold anything, with a blank line between them. */
export function sections(...parts: string[][]): string[] {
  return parts
    .filter((part) => part.length > 0)
    .flatMap((part, index) => (index === 0 ? part : ['', ...part]));
}
