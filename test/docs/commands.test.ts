import { readdirSync } from 'node:fs';
import { expect } from 'chai';
import { COMMANDS } from '../../src/ctl/command-list.js';
import { GLOBAL_OPTIONS } from '../../src/ctl/global-options.js';
import { scriptsOf, sectionsOf } from './code-blocks.js';
import { filesUnder, PAGES, read } from './pages.js';

describe("the manual's commands", () => {
  it('exist, with the options that it gives them', () => {
    const lines = ['README.md', 'CHANGELOG.md', ...PAGES].flatMap((page) =>
      [
        ...read(page)
          .replaceAll('\\\n', '')
          .matchAll(/etcd-manager-ctl ([a-z][^`#|;\n]*)/g),
      ]
        .filter(({ input, index }) => !input.slice(0, index).endsWith('# '))
        .map(([, line]) => line.trim()),
    );
    expect(lines).to.have.length.above(100);
    const isWrong = (line: string): boolean => {
      const named = COMMANDS.filter(
        ({ name }) => `${line} `.startsWith(`${name} `) || name.startsWith(`${line} `),
      );
      const options = [...line.matchAll(/ --([a-z-]+)/g)].map(([, name]) => name);
      return !named.some((command) =>
        options.every((name) => name in { ...GLOBAL_OPTIONS, ...command.options }),
      );
    };
    expect(lines.filter(isWrong)).to.deep.equal([]);
  });

  it('are taken by a story from every section of a guide', () => {
    const stories = filesUnder('e2e').map(read).join('').replace(/\s+/g, ' ').replaceAll('"', "'");
    const untaken = readdirSync('docs/guides').flatMap((page) =>
      [...sectionsOf(page).keys()]
        .filter((heading) => scriptsOf(page, heading).length > 0)
        .map((heading) => `'${page}', '${heading}'`)
        .filter((call) => !stories.includes(call)),
    );
    expect(untaken).to.deep.equal([]);
  });
});
