import { parse } from 'yaml';
import { invalid, ManagerError, messageOf } from '../runtime/errors.js';
import type { Given, Option, OptionTable } from './option.js';
import { didYouMean, quote } from './typed-text.js';

/** `grpc-port`, `grpc_port` and `grpcPort` are one option. */
const spelling = (key: string): string => key.toLowerCase().replace(/[-_\s]/g, '');

/** Turns a YAML file into the texts that flags would have given, so that both are checked alike. */
export function parseConfigFile(table: OptionTable, text: string, file: string): Map<string, Given> {
  const options = Object.entries(table).filter(([name]) => name !== 'config');
  const given = new Map<string, Given>();
  for (const [key, value] of Object.entries(readMapping(text, file))) {
    const [name, option] = options.find(([known]) => spelling(known) === spelling(key)) ?? [];
    if (!name || !option) {
      const names = options.map(([known]) => known);
      throw invalid(
        `unknown option ${quote(key)} in ${file}`,
        didYouMean(key, names) ?? 'the keys are the flags of --help, without their dashes',
      );
    }
    const origin = `${name} in ${file}`;
    if (given.has(name)) throw invalid(`${origin} is given twice`, 'remove one');
    const isNull = typeof value === 'string' && /^(~|null|)$/.test(value);
    if (!isNull) given.set(name, { texts: textsOf(option, value, origin), origin });
  }
  return given;
}

function readMapping(text: string, file: string): object {
  let document: unknown;
  try {
    // The failsafe schema keeps every value as typed: 3.10 does not become 3.1.
    document = parse(text, { schema: 'failsafe', logLevel: 'error' });
  } catch (cause) {
    const [problem] = messageOf(cause).split(/:?\n/);
    throw new ManagerError('usage', `--config: ${file} is not valid YAML: ${problem}`, { cause });
  }
  if (document === null || document === '') return {};
  if (typeof document === 'object' && !Array.isArray(document)) return document;
  throw invalid(
    `--config: ${file} does not hold options`,
    'write one on each line, as in "cluster-name: etcd"',
  );
}

function textsOf(option: Option<unknown>, value: unknown, origin: string): string[] {
  if (typeof value === 'string') return [value];
  if (option.placeholder === 'JSON') return [JSON.stringify(value)];
  if (!option.many) {
    throw invalid(
      `${origin} takes one value, not a list or a mapping`,
      'put quotes around a value that starts with [ or {',
    );
  }
  const items: unknown[] = Array.isArray(value)
    ? value
    : Object.entries(value as object).map(([key, item]) =>
        typeof item === 'string' ? `${key}=${item}` : null,
      );
  if (!items.every((item) => typeof item === 'string')) {
    throw invalid(
      `${origin} holds an item that is not plain text`,
      `write each item as ${option.placeholder?.replace(',...', '')}`,
    );
  }
  return option.many === 'commas' && items.length > 0 ? [items.join(',')] : items;
}
