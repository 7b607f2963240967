// Stories take their commands from the guides, so that no guide can go stale.
import { read } from './pages.js';

export interface Block {
  language: string;
  /** The bold words that begin its numbered step, such as "On each host". */
  where: string | undefined;
  code: string;
}

/** What a guide gives as an example, and what the story puts in its place. */
export type Examples = Record<string, string>;

/** The text under each first- and second-level heading. */
export function sectionsOf(page: string): Map<string, string> {
  const [, ...parts] = read(`docs/guides/${page}`).split(/^##? (.*)\n/m);
  return new Map(parts.flatMap((part, at) => (at % 2 ? [] : [[part, parts[at + 1]]])));
}

export function blocksOf(page: string, heading: string, examples: Examples = {}): Block[] {
  const section = sectionsOf(page).get(heading);
  if (!section) throw new Error(`${page} has no section "${heading}"`);
  const blocks = section.split(/^\d+\. /m).flatMap((step) =>
    [...step.matchAll(/^( *)```(\w+)\n([^]*?)^\1```/gm)].map(([, indent, language, code]) => ({
      language,
      where: /^\*\*(.*?)\*\*/.exec(step)?.[1],
      code: code.replace(new RegExp(`^${indent}`, 'gm'), ''),
    })),
  );
  for (const [example, value] of Object.entries(examples)) {
    if (!blocks.some(({ code }) => code.includes(example)))
      throw new Error(`"${heading}" in ${page} no longer has ${example}`);
    for (const block of blocks) block.code = block.code.replaceAll(example, () => value);
  }
  return blocks;
}

export function scriptsOf(page: string, heading: string, examples?: Examples): string[] {
  return blocksOf(page, heading, examples).flatMap(({ language, code }) => (language === 'sh' ? code : []));
}

/** The arguments of each command, in a section that runs nothing but the ctl. */
export function commandsOf(page: string, heading: string, examples?: Examples): string[][] {
  const lines = scriptsOf(page, heading, examples).join('').replaceAll('\\\n', '').trim().split('\n');
  return lines.map((line) => {
    const [program, ...args] = line.replace(/ #.*/, '').match(/"[^"]*"|\S+/g);
    if (program !== 'etcd-manager-ctl') throw new Error(`${page} needs a shell for: ${line}`);
    return args.map((arg) => arg.replace(/^"(.*)"$/, '$1'));
  });
}
