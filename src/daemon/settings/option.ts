import { ManagerError } from '../../runtime/errors.js';
import { redactValue } from '../../runtime/redact.js';
import { type FlagShape, readGoFlags } from './go-flags.js';
import { quote } from './typed-text.js';
import { onOff, parseValue, type ValueKind } from './value-kinds.js';

/** What was given for one option, in order, and where. */
export interface Given {
  texts: string[];
  origin: string;
}

/** One row of a table of options. */
export interface Option<T> {
  help: string;
  /** A switch has none. */
  placeholder: string | undefined;
  choices?: string[] | undefined;
  /** Takes a list in the config file. */
  many?: 'commas' | 'repeats';
  /** Used when neither a flag nor the config file gives the option. */
  variable?: string | undefined;
  defaultText?: string | undefined;
  read(given: Given): T;
}

export type OptionTable = Record<string, Option<unknown>>;
export type ValuesOf<Table extends OptionTable> = { [Name in keyof Table]: ReturnType<Table[Name]['read']> };

/** As in Go, the last repeat wins, and an empty value is the same as none. */
export function optional<T>(kind: ValueKind<T>, help: string): Option<T | undefined> {
  return {
    help,
    placeholder: kind.placeholder,
    choices: kind.choices,
    read({ texts, origin }) {
      const text = texts.at(-1);
      return text?.trim() ? parseValue(kind, text, origin) : undefined;
    },
  };
}

export function required<T>(kind: ValueKind<T>, example: string, help: string): Option<T> {
  return {
    help: `${help} Required.`,
    placeholder: kind.placeholder,
    choices: kind.choices,
    read(given) {
      const value = optional(kind, help).read(given);
      if (value !== undefined) return value;
      throw new ManagerError('usage', `${given.origin} is required`, {
        hint: `give it a value such as ${example}. --help lists the options`,
      });
    },
  };
}

export function defaulted<T>(
  kind: ValueKind<T>,
  defaultText: string,
  help: string,
  variable?: string,
): Option<T> {
  return {
    help,
    placeholder: kind.placeholder,
    choices: kind.choices,
    defaultText,
    variable,
    read: ({ texts, origin }) => parseValue(kind, texts.at(-1) ?? defaultText, origin),
  };
}

export function toggle(help: string): Option<boolean> {
  return { ...defaulted(onOff, 'false', help), defaultText: undefined };
}

/** Several values in one flag, with commas between them. */
export function commaList<T>(kind: ValueKind<T>, defaultText: string | undefined, help: string): Option<T[]> {
  return {
    help,
    placeholder: `${kind.placeholder},...`,
    choices: kind.choices,
    defaultText,
    many: 'commas',
    read({ texts, origin }) {
      const text = texts.at(-1) ?? defaultText ?? '';
      // Before the split, since a password may hold commas.
      if (redactValue(text) !== text) {
        throw new ManagerError(
          'usage',
          `${origin}: ${quote(text)} holds a user name, a password or a query`,
          {
            hint: 'leave that out; etcd-manager identifies itself with a client certificate',
          },
        );
      }
      const items = text.split(',').filter((item) => item.trim());
      if (defaultText && items.length === 0) {
        throw new ManagerError('usage', `${origin} is empty`, { hint: `leave it out to get ${defaultText}` });
      }
      return items.map((item) => parseValue(kind, item, origin));
    },
  };
}

/** Several values, with the flag given once for each. */
export function repeated<T>(kind: ValueKind<T>, help: string): Option<T[]> {
  return {
    help: `${help} May be repeated.`,
    placeholder: kind.placeholder,
    many: 'repeats',
    read: ({ texts, origin }) => texts.map((text) => parseValue(kind, text, origin)),
  };
}

export type CommandLine = { wants: 'help' | 'version' } | { wants: 'run'; given: Map<string, Given> };

/** What a command line gives for the tables' options, `help` and `version`, and its other words. */
export function splitCommandLine(
  tables: OptionTable[],
  args: readonly string[],
  shortFlags: Record<string, string> = { h: 'help' },
): { given: Map<string, Given>; words: string[] } {
  const shapes = new Map<string, FlagShape>(['help', 'version'].map((name) => [name, 'switch']));
  for (const [name, { placeholder }] of tables.flatMap((table) => Object.entries(table)))
    shapes.set(name, placeholder ? 'value' : 'switch');
  for (const [letter, name] of Object.entries(shortFlags)) shapes.set(letter, shapes.get(name) ?? 'switch');
  const { flags, words } = readGoFlags(args, shapes);
  const given = new Map<string, Given>();
  for (const flag of flags) {
    const name = shortFlags[flag.name] ?? flag.name;
    given.set(name, { texts: [...(given.get(name)?.texts ?? []), flag.text], origin: `--${name}` });
  }
  return { given, words };
}

export function readCommandLine(table: OptionTable, args: readonly string[]): CommandLine {
  const { given, words } = splitCommandLine([table], args);
  if (given.has('help')) return { wants: 'help' };
  if (given.has('version')) return { wants: 'version' };
  // Go would read `--insecure false` as true, and drop every flag after it.
  if (words[0] !== undefined) {
    throw new ManagerError('usage', `unexpected argument ${quote(words[0])}`, {
      hint: /^(true|false)$/i.test(words[0])
        ? 'a switch takes its value after =, as in --insecure=false'
        : 'etcd-manager takes options, or dev as its first word. Commands such as status belong to etcd-manager-ctl',
    });
  }
  return { wants: 'run', given };
}

/** Reads every option from the first source that gives it. */
export function readValues<Table extends OptionTable>(
  table: Table,
  ...sources: ReadonlyMap<string, Given>[]
): ValuesOf<Table> {
  const entries = Object.entries(table).map(([name, option]) => {
    const given = sources.find((source) => source.has(name))?.get(name);
    return [name, option.read(given ?? { texts: [], origin: `--${name}` })];
  });
  return Object.fromEntries(entries) as ValuesOf<Table>;
}
