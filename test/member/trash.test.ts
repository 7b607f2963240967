import { mkdirSync, readdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { Trash } from '../../src/member/trash.js';
import { useDisks } from './scratch-volume.js';

describe('data that is set aside', () => {
  const newDisk = useDisks();

  let root: string;
  beforeEach(() => (root = path.join(newDisk(), 'data-trashcan')));

  /** The directories are given oldest first. */
  function trashOf(...names: string[]): Trash {
    names.forEach((name, seconds) => {
      const db = path.join(root, name, 'member/snap/db');
      mkdirSync(path.dirname(db), { recursive: true });
      writeFileSync(db, 'data');
      utimesSync(db, seconds, seconds);
    });
    return new Trash(root);
  }

  async function keptOf(trash: Trash, neededToken?: string): Promise<string[]> {
    await trash.cap(neededToken);
    return readdirSync(root).sort();
  }

  it('is listed newest first, by token', async () => {
    expect(await trashOf().list()).to.eql([]);
    const listed = await trashOf('b', 'a', 'b.1700').list();
    expect(listed.map(({ token, atMs, sizeBytes }) => [token, atMs, sizeBytes])).to.eql([
      ['b', 2000, 4],
      ['a', 1000, 4],
      ['b', 0, 4],
    ]);
  });

  it('is listed as it comes and goes', async () => {
    const trash = trashOf('a', 'b');
    await trash.list();
    rmSync(path.join(root, 'a'), { recursive: true });
    trashOf('c');
    expect((await trash.list()).map(({ token }) => token)).to.eql(['b', 'c']);
  });

  it('is capped at the three newest', async () => {
    expect(await keptOf(trashOf('c', 'b', 'a'))).to.eql(['a', 'b', 'c']);
    expect(await keptOf(trashOf('e', 'a', 'd', 'b', 'c'))).to.eql(['b', 'c', 'd']);
  });

  it('from a restore outlasts any number of failed joins', async () => {
    expect(await keptOf(trashOf('old', 'now', 'now.1', 'now.2', 'now.3'))).to.eql(['now.2', 'now.3', 'old']);
  });

  it('from before an import outlasts any number of loads', async () => {
    expect(await keptOf(trashOf('original', 'a', 'b', 'c'), 'original')).to.eql(['b', 'c', 'original']);
  });

  it('is all that the cap removes', async () => {
    const trash = trashOf('mine.keep', 'a', 'b', 'c', 'd');
    writeFileSync(path.join(root, 'notes'), '');
    mkdirSync(path.join(root, 'empty'));
    expect(await keptOf(trash)).to.eql(['b', 'c', 'd', 'empty', 'mine.keep', 'notes']);
  });
});
