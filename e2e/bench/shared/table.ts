import { availableParallelism, loadavg } from 'node:os';
import { median } from './statistics.js';

export interface Row {
  what: string;
  samples: number[];
  /** Such as `s`, `MB` or `%`; none for a count. */
  unit?: string;
  /** What the worst run should reach. */
  target?: number;
  /** For rates. Otherwise less is better. */
  higherIsBetter?: boolean;
}

/** Prints a Markdown table of medians and worst runs beside their targets, and what the machine was like. */
export function printResults(rows: Row[], setting = ''): void {
  printTable([['', 'Runs', 'Median', 'Worst', 'Target', 'Met'], ...rows.map(cellsOf)], setting);
}

/** The first line is the heading. */
export function printTable(lines: string[][], setting: string): void {
  const widths = lines[0].map((_, column) => Math.max(...lines.map((cells) => cells[column].length)));
  const rule = widths.map((width) => '-'.repeat(width));
  for (const cells of lines.toSpliced(1, 0, rule))
    console.log(`| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`);
  const machine = `Node ${process.versions.node}, ${availableParallelism()} cores, load ${loadavg()[1].toFixed(1)}`;
  console.log(`\n${[setting, machine].filter(Boolean).join('; ')}`);
}

export function figure(value: number, unit: string): string {
  return `${value >= 100 ? Math.round(value) : Number(value.toPrecision(3))} ${unit}`.trim();
}

function cellsOf({ what, samples, unit = '', target, higherIsBetter = false }: Row): string[] {
  const show = (value: number) => figure(value, unit);
  const meets = (value: number) => (higherIsBetter ? value >= target : value <= target);
  const worst = (higherIsBetter ? Math.min : Math.max)(...samples);
  const met = meets(worst) ? 'yes' : meets(median(samples)) ? 'median only' : 'NO';
  const figures = [what, String(samples.length), show(median(samples)), show(worst)];
  return [...figures, ...(target === undefined ? ['', ''] : [show(target), met])];
}
