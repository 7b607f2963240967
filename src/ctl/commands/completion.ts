import type { OptionTable } from '../../daemon/settings/option.js';
import { oneOf, parseValue } from '../../daemon/settings/value-kinds.js';
import { type CtlCommand, defineCommand } from '../command.js';
import { GLOBAL_OPTIONS } from '../global-options.js';

/** What may follow the words that name a command, a group, or nothing yet. */
interface Choices {
  path: string;
  words: string[];
  flags: string[];
}

export function completion(commands: () => CtlCommand[]): CtlCommand {
  return defineCommand({
    name: 'completion',
    arguments: '<shell>',
    summary: 'Print a completion script for bash, zsh or fish',
    examples: [
      'completion bash > /etc/bash_completion.d/etcd-manager-ctl',
      'completion zsh >> ~/.zshrc',
      'completion fish | source',
    ],
    run(context, _options, [shell = '']) {
      const write = { bash, zsh, fish }[parseValue(oneOf('bash', 'zsh', 'fish'), shell, 'the shell')];
      context.terminal.stdout.write(write(choicesOf(commands())));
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
    ...commands.map(({ name, options }) => ({ path: name, words: [], flags: flagsOf(options) })),
  ];
}

/** Words that are not part of a command's name are skipped, so options may stand anywhere. */
function bash(all: Choices[]): string {
  const paths = all.filter(({ path }) => path).map(({ path }) => `' ${path}'`);
  const cases = all.map(
    ({ path, words, flags }) =>
      `    '${path && ` ${path}`}') names='${words.join(' ')}' flags='--${flags.join(' --')}' ;;`,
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
  if [[ $current == -* ]]; then names=$flags; fi
  COMPREPLY=($(compgen -W "$names" -- "$current"))
}
complete -o default -F _etcd_manager_ctl etcd-manager-ctl
`;
}

function zsh(all: Choices[]): string {
  return `autoload -U +X compinit bashcompinit\n(( $+functions[compdef] )) || compinit\nbashcompinit\n${bash(all)}`;
}

function fish(all: Choices[]): string {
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
    ];
  });
  return `${lines.join('\n')}\n`;
}
