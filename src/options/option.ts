import { invalid, ManagerError } from '../runtime/errors.js';
import { redactValue } from '../runtime/redact.js';
import { type FlagShape, readGoFlags } from './go-flags.js';
import { quote } from './typed-text.js';
import { onOff, parseValue, type ValueKind } from './value-kinds.js';

/** What was given for one option, in order, and where. */
export interface Given {
  texts: string[];
  origin: string;
}

/** One row of a table of options. */
export interface Option<T> extends Omit<ValueKind<T>, 'parse'> {
  help: string;
  /** Takes a list in the config file. */
  many?: 'commas' | 'repeats';
  /** For a flag that kOps' program takes with no value. */
  mayBeEmpty?: boolean;
  /** Used when neither a flag nor the config file gives the option. */
  variable?: string | undefined;
  defaultText?: string | undefined;
  read(given: Given): T;
}

export type OptionTable = Record<string, Option<unknown>>;
export type ValuesOf<Table extends OptionTable> = { [Name in keyof Table]: ReturnType<Table[Name]['read']> };

export function optional<T>(kind: ValueKind<T>, help: string): Option<T | undefined> {
  const read = ({ texts, origin }: Given): T | undefined => {
    const text = texts.at(-1);
    return text?.trim() ? parseValue(kind, text, origin) : undefined;
  };
  return { ...kind, help, read };
}

export function required<T>(kind: ValueKind<T>, example: string, help: string): Option<T> {
  const read = (given: Given): T => {
    const value = optional(kind, help).read(given);
    if (value !== undefined) return value;
    throw invalid(
      `${given.origin} is required`,
      `give it a value such as ${example}. --help lists the options`,
    );
  };
  return { ...kind, help: `${help} Required.`, read };
}

export function defaulted<T>(
  kind: ValueKind<T>,
  defaultText: string,
  help: string,
  variable?: string,
): Option<T> {
  const read = ({ texts, origin }: Given): T => parseValue(kind, texts.at(-1) ?? defaultText, origin);
  return { ...kind, help, defaultText, variable, read };
}

export function toggle(help: string): Option<boolean> {
  return { ...defaulted(onOff, 'false', help), defaultText: undefined };
}

/** Several values in one flag, with commas between them. */
export function commaList<T>(kind: ValueKind<T>, defaultText: string | undefined, help: string): Option<T[]> {
  const read = ({ texts, origin }: Given): T[] => {
    const text = texts.at(-1) ?? defaultText ?? '';
    // Before the split, since a password may hold commas.
    if (redactValue(text) !== text) {
      throw invalid(
        `${origin}: ${quote(text)} holds a user name, a password or a query`,
        'leave that out; etcd-manager identifies itself with a client certificate',
      );
    }
    const items = text.split(',').filter((item) => item.trim());
    if (text && items.length === 0) throw emptyValue(origin);
    return items.map((item) => parseValue(kind, item, origin));
  };
  return { ...kind, placeholder: `${kind.placeholder},...`, help, defaultText, many: 'commas', read };
}

/** Several values, with the flag given once for each. */
export function repeated<T>(kind: ValueKind<T>, help: string): Option<T[]> {
  const read = ({ texts, origin }: Given): T[] => texts.map((text) => parseValue(kind, text, origin));
  return { ...kind, help: `${help} May be repeated.`, many: 'repeats', read };
}

export type CommandLine =
  { wants: 'help' | 'version' } | { wants: 'run'; given: Map<string, Given>; notes: string[] };

/** What a command line gives for the tables' options, `help` and `version`, its other words, and what has no effect. */
export function splitCommandLine(
  tables: OptionTable[],
  args: readonly string[],
  shortFlags: Record<string, string> = { h: 'help' },
): { given: Map<string, Given>; words: string[]; notes: string[] } {
  const shapes = new Map<string, FlagShape>(['help', 'version'].map((name) => [name, 'switch']));
  for (const [name, { placeholder }] of tables.flatMap((table) => Object.entries(table)))
    shapes.set(name, placeholder ? 'value' : 'switch');
  for (const [letter, name] of Object.entries(shortFlags)) shapes.set(letter, shapes.get(name) ?? 'switch');
  const { flags, words, notes } = readGoFlags(args, shapes);
  const given = new Map<string, Given>();
  for (const flag of flags) {
    const name = shortFlags[flag.name] ?? flag.name;
    given.set(name, { texts: [...(given.get(name)?.texts ?? []), flag.text], origin: `--${name}` });
  }
  // `upgrade --version 3.5.30` must not print our own version and succeed.
  if (given.has('version') && (words.length > 0 || flags.length > 1 || flags[0]?.text !== 'true')) {
    throw invalid("--version shows this program's version, and takes nothing else", 'see --help');
  }
  return { given, words, notes };
}

export function readCommandLine(table: OptionTable, args: readonly string[]): CommandLine {
  const { given, words, notes } = splitCommandLine([table], args);
  if (given.has('help')) return { wants: 'help' };
  if (given.has('version')) return { wants: 'version' };
  // Go would read `--insecure false` as true, and drop every flag after it.
  if (words[0] !== undefined) {
    throw invalid(
      `unexpected argument ${quote(words[0])}`,
      /^(true|false)$/i.test(words[0])
        ? 'a switch takes its value after =, as in --insecure=false'
        : 'etcd-manager takes options, or dev as its first word. Commands such as status belong to etcd-manager-ctl',
    );
  }
  return { wants: 'run', given, notes };
}

/** Reads every option from the first source that gives it. */
export function readValues<Table extends OptionTable>(
  table: Table,
  ...sources: ReadonlyMap<string, Given>[]
): ValuesOf<Table> {
  const entries = Object.entries(table).map(([name, option]) => {
    const given = sources.find((source) => source.has(name))?.get(name);
    if (given) checkGiven(option, given);
    return [name, option.read(given ?? { texts: [], origin: `--${name}` })];
  });
  return Object.fromEntries(entries) as ValuesOf<Table>;
}

/** Go lets the last repeat win, and takes an empty value for none. Either would drop what someone meant to say. */
function checkGiven({ many, mayBeEmpty }: Option<unknown>, { texts, origin }: Given): void {
  const [first = '', second] = new Set(texts.map((text) => text.trim()));
  if (!mayBeEmpty && texts.some((text) => !text.trim())) throw emptyValue(origin);
  if (second === undefined || many === 'repeats') return;
  throw invalid(
    `${origin} is given twice, as ${quote(first)} and as ${quote(second)}`,
    many ? 'give it once, with commas between the values' : 'it takes one value; remove the other',
  );
}

function emptyValue(origin: string): ManagerError {
  return invalid(`${origin} is empty`, 'give a value, or leave the option out');
}
