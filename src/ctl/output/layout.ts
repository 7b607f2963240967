import stringWidth from 'string-width';
import wrapAnsi from 'wrap-ansi';
import type { Style } from './output.js';

const GAP = '  ';
const NARROWEST_LAST_COLUMN = 16;

/** Aligned columns with no borders, or nothing without rows. The last one wraps to fit, so it is the place for free text. */
export function table(head: string[], rows: string[][], { colours, columns }: Style): string[] {
  if (rows.length === 0) return [];
  const all = [head.map((title) => colours.dim(title)), ...rows];
  const cellWidths = all.map((row) => row.map((cell) => stringWidth(cell)));
  const widths = head
    .slice(0, -1)
    .map((_title, column) => cellWidths.reduce((widest, row) => Math.max(widest, row[column] ?? 0), 0));
  const indent = widths.reduce((sum, width) => sum + width + GAP.length, 0);
  const room = Math.max(NARROWEST_LAST_COLUMN, columns - indent);
  return all.flatMap((row, at) => {
    const widthOf = (column: number): number => cellWidths[at]?.[column] ?? 0;
    const start = widths
      .map((width, column) => (row[column] ?? '') + ' '.repeat(width - widthOf(column)) + GAP)
      .join('');
    const text = row[widths.length] ?? '';
    const lines = (widthOf(widths.length) > room ? wrapAnsi(text, room, { hard: true }) : text).split('\n');
    return lines.map((line, index) => ((index === 0 ? start : ' '.repeat(indent)) + line).trimEnd());
  });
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
