import type { OptionTable, ValuesOf } from '../options/option.js';
import type { Context } from './context.js';
import type { ExitStatus } from './exit-status.js';

/**
 * Every command's file is loaded on every run, so `run` imports whatever is heavy (gRPC, zod, the
 * certificates, the store) with `await import()`.
 */
export interface CtlCommand<Table extends OptionTable = OptionTable> {
  /** One word, or a group and a word, as in `certs init`. */
  name: string;
  /** As commander spells them: `<name> [file]`. */
  arguments?: string;
  /** One short line. */
  summary: string;
  /** Shown only in the command's own help. */
  details?: string;
  /** Beyond the global ones. A name is a switch in every command or in none. */
  options?: Table;
  /** The global options that could change nothing. */
  refuses?: { options: string[]; because: string };
  /** Each without the program's name. */
  examples: [string, ...string[]];
  run(context: Context, options: ValuesOf<Table>, args: string[]): Promise<ExitStatus | void>;
}

/** Global options that only work through the store can use. */
export const ARCHIVE_OPTIONS = ['backup-key', 'backup-recipient', 'mirror-store', 'mirror-env-file'] as const;

export const BY_THE_DAEMONS: NonNullable<CtlCommand['refuses']> = {
  options: [...ARCHIVE_OPTIONS],
  because: 'the daemons do this work, with their own settings',
};

export const ON_THIS_HOST: NonNullable<CtlCommand['refuses']> = {
  options: ['endpoint', 'cert', 'key', 'cacert', 'insecure', 'env-file'],
  because: "it works on this host's files, and calls no daemon or store",
};

export function defineCommand<Table extends OptionTable>(command: CtlCommand<Table>): CtlCommand {
  return command;
}
