import { existsSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { anchorsOf, filesUnder, PAGES, read } from './pages.js';

interface Link {
  from: string;
  target: string;
  anchor?: string;
}

const linksIn = (from: string): Link[] =>
  [...read(from).matchAll(/\]\((?!https:)([^#)]*)#?([^)]*)\)/g)].map(([, target, anchor]) => ({
    from,
    target: target ? path.join(path.dirname(from), target) : from,
    anchor,
  }));

const pagesNamedIn = (from: string): Link[] =>
  [...read(from).matchAll(/\b(docs\/[\w/-]+\.md)(?:#([\w-]+))?/g)].map(([, target, anchor]) => ({
    from,
    target,
    anchor,
  }));

const isBroken = ({ target, anchor }: Link): boolean =>
  !existsSync(target) || (Boolean(anchor) && !anchorsOf(target).includes(anchor));

describe('the manual', () => {
  it('has links that lead somewhere', () => {
    const links = ['README.md', 'CHANGELOG.md', ...PAGES].flatMap(linksIn);
    expect(links).to.have.length.above(100);
    expect(links.filter(isBroken)).to.deep.equal([]);
  });

  it('has every page and section that the programs, the alerts and the units name', () => {
    const named = ['src', 'proto', 'monitoring', 'systemd', 'scripts', 'e2e']
      .flatMap(filesUnder)
      .flatMap(pagesNamedIn);
    expect(named).to.have.length.above(20);
    expect(named.filter(isBroken)).to.deep.equal([]);
  });

  it('lists every page in its index', () => {
    const listed = linksIn('docs/README.md').map(({ target }) => target);
    expect(['docs/README.md', ...listed]).to.include.members(PAGES);
  });
});
