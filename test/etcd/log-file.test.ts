import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { LogFile } from '../../src/etcd/log-file.js';

describe("etcd's log file", () => {
  it('passes on each new whole line once, and is emptied under its writer at the bound', async () => {
    const directory = await mkdtemp(path.join(tmpdir(), 'log-'));
    const file = path.join(directory, 'etcd.log');
    await writeFile(file, 'earlier\n');
    const seen = [];
    const log = new LogFile(file, (lines) => seen.push(lines), 20);
    const writer = await log.begin();
    try {
      for (const text of ['one\ntw', 'o\n', 'past the bound\n', 'after\n']) {
        await writer.write(text);
        await log.follow();
      }
      expect(seen).to.deep.equal(['one\n', 'two\n', 'past the bound\n', 'after\n']);
      expect(log.recent).to.equal(seen.join(''));
      expect(await readFile(file, 'utf8')).to.equal('after\n');
      expect(await readFile(`${file}.1`, 'utf8')).to.equal('earlier\none\ntwo\npast the bound\n');
    } finally {
      await writer.close();
      await rm(directory, { recursive: true });
    }
  });
});
