import picocolors from 'picocolors';
import { hanging, printable } from '../../options/terminal-text.js';
import type { Terminal } from '../terminal.js';

export type Colours = ReturnType<typeof picocolors.createColors>;

export interface Style {
  colours: Colours;
  columns: number;
}

/** Data goes to standard output and the rest to standard error. Nothing passes through unescaped. */
export class Output {
  readonly json: boolean;

  constructor(
    private readonly terminal: Terminal,
    format: 'text' | 'json',
  ) {
    this.json = format === 'json';
  }

  get style(): Style {
    const { stdout, env } = this.terminal;
    const coloured = Boolean(stdout.isTTY) && !env.NO_COLOR && env.TERM !== 'dumb';
    return { colours: picocolors.createColors(coloured), columns: stdout.columns || 80 };
  }

  /** Prints a result as JSON, or as the lines that `render` makes of a copy whose strings are safe to show. */
  report<T>(value: T, render: (safe: T, style: Style) => string[]): void {
    const lines = this.json
      ? jsonText(value, 2).split('\n').map(printable)
      : render(escaped(value), this.style);
    this.terminal.stdout.write(lines.map((line) => `${line}\n`).join(''));
  }

  /** One document on one line, for streams. */
  jsonLine(value: unknown): void {
    this.line(jsonText(value, 0));
  }

  /** One line of data, never wrapped. */
  line(text: string): void {
    this.lines([text]);
  }

  lines(texts: string[]): void {
    this.terminal.stdout.write(texts.map((text) => `${printable(text)}\n`).join(''));
  }

  /** Progress or a remark, on standard error. */
  note(text: string, label = ''): void {
    const { stderr } = this.terminal;
    stderr.write(`${hanging(label, text, stderr.columns || Infinity)}\n`);
  }
}

/** Unlike stored JSON, a field with no value is kept, as null, so that the shape never varies. */
function jsonText(value: unknown, indent: number): string {
  return JSON.stringify(
    value,
    (_key, item: unknown) => (typeof item === 'bigint' ? String(item) : (item ?? null)),
    indent,
  );
}

export function escaped<T>(value: T): T {
  if (typeof value === 'string') return printable(value) as T;
  if (Array.isArray(value)) return value.map(escaped) as T;
  if (typeof value !== 'object' || value === null || Object.getPrototypeOf(value) !== Object.prototype)
    return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [printable(key), escaped(item)])) as T;
}
