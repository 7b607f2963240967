import { invalid } from '../runtime/errors.js';
import { didYouMean, quote } from './typed-text.js';

export type FlagShape = 'switch' | 'value';

export interface Flag {
  name: string;
  /** `true` for a switch that stands alone. */
  text: string;
}

/** Go's logging flags. kOps passes them, so they are accepted, with a note. */
const KLOG_FLAGS = new Map<string, FlagShape>([
  ['v', 'value'],
  ['vmodule', 'value'],
  ['log_dir', 'value'],
  ['log_file', 'value'],
  ['log_file_max_size', 'value'],
  ['log_backtrace_at', 'value'],
  ['stderrthreshold', 'value'],
  ['alsologtostderrthreshold', 'value'],
  ['logtostderr', 'switch'],
  ['alsologtostderr', 'switch'],
  ['add_dir_header', 'switch'],
  ['skip_headers', 'switch'],
  ['skip_log_headers', 'switch'],
  ['one_output', 'switch'],
  ['legacy_stderr_threshold_behavior', 'switch'],
]);

/**
 * Splits a command line as Go does: one dash or two, `-x=v` or `-x v`, and a switch takes a value
 * only after `=`. Unlike Go, it reads on past a word that is not a flag.
 */
export function readGoFlags(
  args: readonly string[],
  shapes: ReadonlyMap<string, FlagShape>,
): { flags: Flag[]; words: string[]; notes: string[] } {
  const notes: string[] = [];
  const flags: Flag[] = [];
  const words: string[] = [];
  const rest = args.values();
  for (const arg of rest) {
    if (arg === '--') return { flags, words: [...words, ...rest], notes };
    const [, name, attached] = /^--?([^=]+)(?:=(.*))?$/s.exec(arg) ?? [];
    if (name === undefined) {
      words.push(arg);
      continue;
    }
    const shape = shapes.get(name) ?? KLOG_FLAGS.get(name);
    if (!shape) {
      const names = [...shapes.keys()].filter((known) => known.length > 1);
      throw invalid(
        `unknown option ${quote(`--${name}`)}`,
        didYouMean(name, names, '--') ?? 'see --help for the options',
      );
    }
    const text = attached ?? (shape === 'switch' ? 'true' : rest.next().value);
    // `--name --address x` has lost a value; Go would take the next flag for it.
    if (text === undefined || (attached === undefined && text.startsWith('--'))) {
      throw invalid(`--${name} needs a value`, `write --${name}=VALUE`);
    }
    // `-v status` is meant as "verbose", and must not swallow the command.
    if (name === 'v' && !/^\d+$/.test(text))
      throw invalid(`-v takes a number, not ${quote(text)}`, 'leave -v out');
    if (shapes.has(name)) flags.push({ name, text });
    else notes.push(`--${name} has no effect: it is one of the logging flags of kOps' program`);
  }
  return { flags, words, notes };
}
