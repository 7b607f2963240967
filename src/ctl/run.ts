import { didYouMean, type FlagShape, readGoFlags } from '../daemon/settings/go-flags.js';
import { type Given, readValues } from '../daemon/settings/option.js';
import { errorText } from '../daemon/terminal-text.js';
import { ManagerError } from '../runtime/errors.js';
import { RELEASE } from '../runtime/release.js';
import { COMMANDS } from './command-list.js';
import type { CtlCommand } from './command.js';
import { Context } from './context.js';
import { EXIT, type ExitStatus, exitStatusOf } from './exit-status.js';
import { GLOBAL_OPTIONS, SHORT_FLAGS } from './global-options.js';
import { select } from './program.js';
import type { Terminal } from './terminal.js';

/** Runs one command line. It never rejects: a fault is printed, and decides the exit status. */
export async function runCtl(args: string[], terminal: Terminal, commands = COMMANDS): Promise<ExitStatus> {
  try {
    return (await dispatch(args, terminal, commands)) ?? EXIT.done;
  } catch (error) {
    if (error instanceof DOMException && error.name === 'AbortError') {
      terminal.stderr.write('interrupted\n');
      return EXIT.interrupted;
    }
    terminal.stderr.write(errorText(error, terminal.stderr.columns || undefined));
    return exitStatusOf(error);
  }
}

async function dispatch(
  args: string[],
  terminal: Terminal,
  commands: CtlCommand[],
): Promise<ExitStatus | void> {
  const { given, words } = readFlags(args, commands);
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
  for (const [name, { texts }] of given) {
    // An unset shell variable must not send the command to this host's cluster instead.
    if (name in GLOBAL_OPTIONS && !texts.at(-1)?.trim()) {
      throw new ManagerError('usage', `--${name} is empty`, {
        hint: 'give a value, or leave the option out',
      });
    }
    if (name in GLOBAL_OPTIONS || name in table) continue;
    throw new ManagerError('usage', `${command.name} does not take --${name}`, {
      hint: didYouMean(name, Object.keys(table), '--') ?? `see ${path} --help`,
    });
  }
  const options = readValues(table, given);
  const context = await Context.open(readValues(GLOBAL_OPTIONS, given), terminal);
  try {
    return await command.run(context, options, selection.args);
  } finally {
    await context.close();
  }
}

/** A flag may come before its command, so the line is split with the flags of all commands. */
function readFlags(args: string[], commands: CtlCommand[]): { given: Map<string, Given>; words: string[] } {
  const shapes = new Map<string, FlagShape>([
    ['help', 'switch'],
    ['version', 'switch'],
  ]);
  for (const table of [GLOBAL_OPTIONS, ...commands.map((command) => command.options ?? {})]) {
    for (const [name, { placeholder }] of Object.entries(table))
      shapes.set(name, placeholder ? 'value' : 'switch');
  }
  for (const [letter, name] of Object.entries(SHORT_FLAGS)) shapes.set(letter, shapes.get(name) ?? 'switch');
  // kubectl's users type -ojson.
  const { flags, words } = readGoFlags(
    args.map((arg) => (arg === '-ojson' ? '-o=json' : arg)),
    shapes,
  );
  const given = new Map<string, Given>();
  for (const flag of flags) {
    const name = SHORT_FLAGS[flag.name] ?? flag.name;
    given.set(name, { texts: [...(given.get(name)?.texts ?? []), flag.text], origin: `--${name}` });
  }
  return { given, words };
}
