import { Command, Option } from 'commander';
import type { OptionTable } from '../options/option.js';
import { didYouMean, quote } from '../options/typed-text.js';
import { invalid } from '../runtime/errors.js';
import { GROUP_SUMMARIES } from './command-list.js';
import type { CtlCommand } from './command.js';
import { GLOBAL_OPTIONS, SHORT_FLAGS } from './global-options.js';

const PROGRAM = 'etcd-manager-ctl';

/** What the words of a command line name: a command, or a group or the whole program. */
export interface Selection {
  command: CtlCommand | undefined;
  args: string[];
  /** What to type for help, or the start of it. */
  path: string;
  help(): string;
  /** Throws a usage error unless there are as many arguments as the command takes. */
  checkArguments(): void;
}

/** Commander holds the tree of commands and writes the help. Flags are read by Go's rules, which it lacks. */
export function select(commands: CtlCommand[], words: string[]): Selection {
  let node = buildTree(commands);
  const args = [...words];
  const names: string[] = [];
  while (node.commands.length > 0 && args[0] !== undefined) {
    const word = args[0];
    const known = node.commands.map((each) => each.name());
    const next = node.commands[known.indexOf(word)];
    if (!next) {
      throw invalid(
        `unknown command ${quote([...names, word].join(' '))}`,
        didYouMean(word, known) ?? `the commands are ${known.join(', ')}`,
      );
    }
    node = next;
    names.push(...args.splice(0, 1));
  }
  const path = [PROGRAM, ...names].join(' ');
  const examples = commands
    .filter(({ name }) => `${PROGRAM} ${name} `.startsWith(`${path} `))
    .flatMap((command) => (node.commands.length > 0 ? command.examples[0] : command.examples))
    .slice(0, 4)
    .map((example) => `  ${PROGRAM} ${example}\n`);
  const command = commands.find(({ name }) => name === names.join(' '));
  return {
    command,
    args,
    path,
    help: () => `${node.helpInformation()}\nExamples:\n${examples.join('')}`,
    checkArguments() {
      const wanted = node.registeredArguments;
      const missing = wanted.slice(args.length).find((argument) => argument.required);
      const extra = wanted.at(-1)?.variadic ? undefined : args[wanted.length];
      const hint = `for example: ${PROGRAM} ${command?.examples[0]}`;
      if (missing) throw invalid(`${names.join(' ')} needs ${missing.name().toUpperCase()}`, hint);
      // An unset shell variable must not pass for an argument that was left out.
      const empty = args.includes('') ? (wanted[args.indexOf('')] ?? wanted.at(-1)) : undefined;
      if (empty && extra === undefined) throw invalid(`${empty.name().toUpperCase()} is empty`, hint);
      if (extra !== undefined) throw invalid(`unexpected argument ${quote(extra)}`, hint);
    },
  };
}

function buildTree(commands: CtlCommand[]): Command {
  const program = new Command(PROGRAM)
    .description(
      "Shows and changes a cluster that etcd-manager runs. On a member's host it needs no options. " +
        'Options may stand before or after the command, and the default command is get.',
    )
    .helpCommand(false)
    .helpOption('-h, --help', 'Show this help.')
    .configureHelp({
      helpWidth: 80,
      showGlobalOptions: true,
      subcommandTerm: (command) => command.name(),
    });
  addOptions(program, GLOBAL_OPTIONS).option('--version', 'Show the version.');
  for (const command of commands) {
    const [first = '', second] = command.name.split(' ');
    const parent = !second
      ? program
      : (program.commands.find((group) => group.name() === first) ??
        program
          .command(first)
          .description(GROUP_SUMMARIES[first] ?? '')
          .helpCommand(false));
    const node = parent
      .command(second ?? first)
      .summary(command.summary)
      .description(`${command.summary}. ${command.details ?? ''}`.trim());
    if (command.arguments) node.arguments(command.arguments);
    addOptions(node, command.options ?? {});
  }
  return program;
}

function addOptions(node: Command, table: OptionTable): Command {
  for (const [name, { placeholder, help, defaultText }] of Object.entries(table)) {
    const short = Object.keys(SHORT_FLAGS).find((letter) => SHORT_FLAGS[letter] === name);
    const option = new Option(
      `${short ? `-${short}, ` : ''}--${name}`,
      defaultText ? `${help} Default: ${defaultText}.` : help,
    );
    if (placeholder) option.flags += ` ${placeholder}`;
    node.addOption(option);
  }
  return node;
}
