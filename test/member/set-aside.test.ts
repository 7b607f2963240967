import { mkdirSync, readdirSync, utimesSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { Layout } from '../../src/member/layout.js';
import { capSetAside, listSetAside } from '../../src/member/set-aside.js';
import { useDisks } from './scratch-volume.js';

describe('data that is set aside', () => {
  const newDisk = useDisks();

  /** The directories are given oldest first. */
  function trashOf(...names: string[]): Layout {
    const layout = new Layout(newDisk());
    names.forEach((name, seconds) => {
      const db = path.join(layout.trashRoot, name, 'member/snap/db');
      mkdirSync(path.dirname(db), { recursive: true });
      writeFileSync(db, 'data');
      utimesSync(db, seconds, seconds);
    });
    return layout;
  }

  async function keptOf(layout: Layout): Promise<string[]> {
    await capSetAside(layout);
    return readdirSync(layout.trashRoot).sort();
  }

  it('is listed newest first, by token', async () => {
    const listed = await listSetAside(trashOf('b', 'a', 'b.1700'));
    expect(listed.map(({ token, atMs, sizeBytes }) => [token, atMs, sizeBytes])).to.eql([
      ['b', 2000, 4],
      ['a', 1000, 4],
      ['b', 0, 4],
    ]);
    expect(await listSetAside(trashOf())).to.eql([]);
  });

  it('is capped at the three newest', async () => {
    expect(await keptOf(trashOf('c', 'b', 'a'))).to.eql(['a', 'b', 'c']);
    expect(await keptOf(trashOf('e', 'a', 'd', 'b', 'c'))).to.eql(['b', 'c', 'd']);
  });

  it('from a restore outlasts any number of failed joins', async () => {
    expect(await keptOf(trashOf('old', 'now', 'now.1', 'now.2', 'now.3'))).to.eql(['now.2', 'now.3', 'old']);
  });

  it('from before an import outlasts any number of loads', async () => {
    const layout = trashOf('original', 'a', 'b', 'c');
    await capSetAside(layout, 'original');
    expect(readdirSync(layout.trashRoot).sort()).to.eql(['b', 'c', 'original']);
  });

  it('is all that the cap removes', async () => {
    const layout = trashOf('mine.keep', 'a', 'b', 'c', 'd');
    writeFileSync(path.join(layout.trashRoot, 'notes'), '');
    mkdirSync(path.join(layout.trashRoot, 'empty'));
    expect(await keptOf(layout)).to.eql(['b', 'c', 'd', 'empty', 'mine.keep', 'notes']);
  });
});
