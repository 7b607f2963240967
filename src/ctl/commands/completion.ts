import type { OptionTable } from '../../options/option.js';
import { oneOf, parseValue } from '../../options/value-kinds.js';
import { type CtlCommand, defineCommand } from '../command.js';
import { GLOBAL_OPTIONS, SHORT_FLAGS } from '../global-options.js';

/** What may follow the words that name a command, a group, or nothing yet. */
interface Choices {
  path: string;
  words: string[];
  flags: string[];
}

/** An option that has few values, with its short spelling if it has one. */
interface Values {
  name: string;
  short: string | undefined;
  values: string[];
}

const SHELLS = ['bash', 'zsh', 'fish'] as const;

export function completion(commands: () => CtlCommand[]): CtlCommand {
  return defineCommand({
    name: 'completion',
    arguments: '<shell>',
    summary: 'Print a completion script for bash, zsh or fish',
    refuses: { options: Object.keys(GLOBAL_OPTIONS), because: 'it prints the same script for every cluster' },
    examples: [
      'completion bash > /etc/bash_completion.d/etcd-manager-ctl',
      'completion zsh >> ~/.zshrc',
      'completion fish | source',
    ],
    run(context, _options, [shell = '']) {
      const write = { bash, zsh, fish }[parseValue(oneOf(...SHELLS), shell, 'the shell')];
      context.terminal.stdout.write(write(choicesOf(commands()), valuesOf(commands())));
      return Promise.resolve();
    },
  });
}

function choicesOf(commands: CtlCommand[]): Choices[] {
  const flagsOf = (table: OptionTable = {}): string[] => [
    ...Object.keys({ ...table, ...GLOBAL_OPTIONS }),
    'help',
  ];
  const names = commands.map(({ name }) => name.split(' '));
  const firsts = [...new Set(names.map(([first = '']) => first))];
  const groups = firsts.map((path) => ({
    path,
    words: names.flatMap(([first, second]) => (first === path && second) || []),
  }));
  return [
    ...[{ path: '', words: firsts }, ...groups.filter(({ words }) => words.length > 0)].map((each) => ({
      ...each,
      flags: flagsOf(),
    })),
    ...commands.map(({ name, options }) => ({
      path: name,
      words: name === 'completion' ? [...SHELLS] : [],
      flags: flagsOf(options),
    })),
  ];
}

function valuesOf(commands: CtlCommand[]): Values[] {
  const tables: OptionTable[] = [GLOBAL_OPTIONS, ...commands.map(({ options = {} }) => options)];
  return tables
    .flatMap((table) => Object.entries(table))
    .flatMap(([name, { choices: values }]) =>
      values
        ? { name, short: Object.keys(SHORT_FLAGS).find((letter) => SHORT_FLAGS[letter] === name), values }
        : [],
    );
}

/** Words that are not part of a command's name are skipped, so options may stand anywhere. */
function bash(all: Choices[], options: Values[]): string {
  const paths = all.filter(({ path }) => path).map(({ path }) => `' ${path}'`);
  const cases = all.map(
    ({ path, words, flags }) =>
      `    '${path && ` ${path}`}') names='${words.join(' ')}' flags='--${flags.join(' --')}' ;;`,
  );
  const valueCases = options.map(
    ({ name, short, values }) => `    ${short ? `-${short}|` : ''}--${name}) names='${values.join(' ')}' ;;`,
  );
  return `_etcd_manager_ctl() {
  local at='' i names flags current="\${COMP_WORDS[COMP_CWORD]}"
  for ((i = 1; i < COMP_CWORD; i++)); do
    case "$at \${COMP_WORDS[i]}" in
      ${paths.join('|')}) at="$at \${COMP_WORDS[i]}" ;;
    esac
  done
  case "$at" in
${cases.join('\n')}
  esac
  case "\${COMP_WORDS[COMP_CWORD - 1]}" in
${valueCases.join('\n')}
  esac
  if [[ $current == -* ]]; then names=$flags; fi
  COMPREPLY=($(compgen -W "$names" -- "$current"))
}
complete -o default -F _etcd_manager_ctl etcd-manager-ctl
`;
}

function zsh(all: Choices[], options: Values[]): string {
  return `autoload -U +X compinit bashcompinit\n(( $+functions[compdef] )) || compinit\nbashcompinit\n${bash(all, options)}`;
}

function fish(all: Choices[], options: Values[]): string {
  const lines = all.flatMap(({ path, words, flags }) => {
    const seen = path
      .split(' ')
      .filter(Boolean)
      .map((word) => `__fish_seen_subcommand_from ${word}`);
    const when = (...more: string[]): string =>
      `complete -c etcd-manager-ctl -n '${[...seen, ...more].join('; and ') || 'true'}'`;
    const names = words.join(' ');
    return [
      ...(names ? [`${when(`not __fish_seen_subcommand_from ${names}`)} -f -a '${names}'`] : []),
      `${when()} -l ${flags.join(' -l ')}`,
      ...options
        .filter(({ name }) => flags.includes(name) && (!path || !(name in GLOBAL_OPTIONS)))
        .map(
          ({ name, short, values }) =>
            `${when()}${short ? ` -s ${short}` : ''} -l ${name} -x -a '${values.join(' ')}'`,
        ),
    ];
  });
  return `${lines.join('\n')}\n`;
}
