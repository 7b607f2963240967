import { type Given, readValues, splitCommandLine } from '../options/option.js';
import { didYouMean } from '../options/typed-text.js';
import { errorText } from '../options/terminal-text.js';
import { invalid, ManagerError } from '../runtime/errors.js';
import { RELEASE } from '../runtime/release.js';
import { COMMANDS } from './command-list.js';
import type { CtlCommand } from './command.js';
import { Context } from './context.js';
import { EXIT, type ExitStatus, exitStatusOf } from './exit-status.js';
import { GLOBAL_OPTIONS, type GlobalOptions, SHORT_FLAGS } from './global-options.js';
import { select } from './program.js';
import { ReaderLeft, type Terminal } from './terminal.js';

/** Runs one command line. It never rejects: a fault is printed, and decides the exit status. */
export async function runCtl(args: string[], terminal: Terminal, commands = COMMANDS): Promise<ExitStatus> {
  try {
    return (await dispatch(args, terminal, commands)) ?? EXIT.done;
  } catch (error) {
    if (error instanceof ReaderLeft) return EXIT.done;
    if (error instanceof DOMException && error.name === 'AbortError') {
      terminal.stderr.write('interrupted\n');
      return EXIT.interrupted;
    }
    terminal.stderr.write(errorText(withHint(error), terminal.stderr.columns || undefined));
    return exitStatusOf(error);
  }
}

function withHint(error: unknown): unknown {
  if (!(error instanceof ManagerError) || error.code !== 'unavailable' || error.hint) return error;
  return new ManagerError(error.code, error.message, {
    hint: '`etcd-manager-ctl status` says what is down, and --endpoint asks another daemon',
  });
}

async function dispatch(
  args: string[],
  terminal: Terminal,
  commands: CtlCommand[],
): Promise<ExitStatus | void> {
  // A flag may come before its command, so the line is split with the flags of all commands.
  const tables = [GLOBAL_OPTIONS, ...commands.map((command) => command.options ?? {})];
  // kubectl's users type -ojson and -nshop. Go's users type -limit.
  const joined = args.includes('k8s') ? /^-([nlo])([^=].*)$/ : /^-(o)(json|yaml|name)$/;
  const isLong = (arg: string): boolean => tables.some((table) => arg.slice(1).replace(/=.*/, '') in table);
  const spelled = args.map((arg) => (isLong(arg) ? arg : arg.replace(joined, '-$1=$2')));
  const { given, words, notes } = splitCommandLine(tables, spelled, SHORT_FLAGS);
  if (given.has('version')) return void terminal.stdout.write(`${RELEASE}\n`);
  if (given.has('help') || words[0] === 'help') {
    return void terminal.stdout.write(select(commands, words.slice(words[0] === 'help' ? 1 : 0)).help());
  }
  const selection = select(commands, words.length > 0 ? words : ['get']);
  const { command, path } = selection;
  if (!command) {
    terminal.stderr.write(selection.help());
    return EXIT.usage;
  }
  selection.checkArguments();
  const table = command.options ?? {};
  const context = await Context.open(readGlobalOptions(given, command), terminal);
  for (const name of given.keys()) {
    if (command.refuses?.options.includes(name) && !(name === 'endpoint' && (await namesThisHost(context)))) {
      throw invalid(`${command.name} does not take --${name}: ${command.refuses.because}`, 'leave it out');
    }
    if (name in GLOBAL_OPTIONS || name in table) continue;
    throw invalid(
      `${command.name} does not take --${name}`,
      didYouMean(name, Object.keys(table), '--') ?? `see ${path} --help`,
    );
  }
  const options = readValues(table, given);
  for (const note of notes) context.output.note(note, 'warning: ');
  try {
    return await command.run(context, options, selection.args);
  } finally {
    await context.close();
  }
}

/** Then a command that works on this host's files does act on the cluster that --endpoint names. */
async function namesThisHost(context: Context): Promise<boolean> {
  const host = await context.host();
  return host !== undefined && (await context.endpoints()).includes(host.endpoint);
}

function readGlobalOptions(given: ReadonlyMap<string, Given>, command: CtlCommand): GlobalOptions {
  // A command with formats of its own prints those itself.
  const isOwnFormat = command.options?.output && readValues(command.options, given).output !== 'json';
  const options = readValues(
    GLOBAL_OPTIONS,
    new Map([...given].filter(([name]) => !(isOwnFormat && name === 'output'))),
  );
  const ways = [
    (['cert', 'key', 'cacert'] as const).find((name) => options[name]),
    // doctor also checks the files there.
    options['pki-dir'] && command.name !== 'doctor' && 'pki-dir',
    options.insecure && 'insecure',
  ].filter(Boolean);
  if (ways.length < 2) return options;
  throw invalid(
    `--${ways[0]} cannot go with --${ways[1]}: each says how to call a daemon`,
    'leave one of them out',
  );
}
