import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import {
  closeSync,
  existsSync,
  mkdtempSync,
  openSync,
  readdirSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { mkdir, open, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { FileCalls } from '../../src/store/file/calls.js';
import { FileStore } from '../../src/store/file/store.js';
import { chunksOf, fails, keepsTheContract, keysOf, MIB } from './contract.js';

describe('the file store', () => {
  let root, store;
  const writers = [];
  beforeEach(() => {
    root = mkdtempSync(path.join(tmpdir(), 'file-store-'));
    store = new FileStore(root);
  });
  afterEach(() => {
    for (const writer of writers.splice(0)) writer.kill('SIGKILL');
    rmSync(root, { recursive: true, force: true });
  });

  keepsTheContract(() => store);

  it('refuses to hold an object of more than 64 MiB in memory', async () => {
    writeFileSync(path.join(root, 'huge'), '');
    truncateSync(path.join(root, 'huge'), 64 * MIB + 1);
    await fails(store.get('huge'), 'damaged', 'far more than it should');
  });

  const message = async (writer) => (await once(writer, 'message'))[0];
  const counter = async () => Number((await store.get('control/counter')).body);
  async function startWriter(mode = 'plain') {
    const writer = fork(new URL('file-writer.ts', import.meta.url), [root, mode], {
      execArgv: ['--import=tsx'],
    });
    writers.push(writer);
    await message(writer);
    return writer;
  }
  async function stalledWriter() {
    const version = await store.put('control/counter', '0');
    const writer = await startWriter('stall');
    writer.send(1);
    expect(await message(writer)).to.equal('locked');
    return { writer, condition: { ifVersion: version } };
  }

  it('loses no update between processes', async () => {
    await store.put('control/counter', '0');
    const three = await Promise.all([startWriter(), startWriter(), startWriter()]);
    await Promise.all(three.map((writer) => writer.send(20) && message(writer)));
    expect(await counter()).to.equal(60);
    expect(readdirSync(root, { recursive: true })).to.deep.equal(['control', 'control/counter']);
  });

  it('gets past a writer that was killed holding the lock, and never lists the lock', async () => {
    const { writer, condition } = await stalledWriter();
    writer.kill('SIGKILL');
    expect(await keysOf(store)).to.deep.equal(['control/counter']);
    expect(await store.listFolders('control/')).to.deep.equal([]);
    await store.put('control/counter', '100', { condition });
    expect(await counter()).to.equal(100);
  });

  it('does not let a paused writer overwrite a newer version', async () => {
    const { writer, condition } = await stalledWriter();
    writer.kill('SIGSTOP');
    await store.put('control/counter', '100', { condition });
    writer.kill('SIGCONT');
    writer.send('go on');
    expect(await message(writer)).to.deep.equal({ conflicts: 1 });
    expect(await counter()).to.equal(101);
  });

  for (const [state, prepare] of [
    ['does not exist', () => {}],
    ['is not a directory', (file) => writeFileSync(file, '')],
  ]) {
    it(`is unavailable, not empty, when its root ${state}`, async () => {
      const share = path.join(root, 'share');
      prepare(share);
      const broken = new FileStore(share);
      for (const call of [
        () => broken.get('control/record'),
        () => broken.download('a/b'),
        () => broken.put('control/record', 'x', { condition: { ifAbsent: true } }),
        () => broken.upload('a/b', chunksOf(Buffer.from('x'))),
        () => keysOf(broken, 'control/'),
        () => broken.listFolders(''),
        () => broken.delete(['a/b']),
        () => broken.sweepUnfinished(Date.now()),
        () => broken.checkConditionalWrites(),
      ]) {
        await fails(call(), 'unavailable', share, 'mounted');
      }
      expect(existsSync(`${share}/`)).to.equal(false);
    });
  }

  it('fails rather than hangs on a FIFO', async () => {
    execFileSync('mkfifo', [path.join(root, 'record')]);
    await fails(store.get('record'), 'unavailable', 'not a regular file');
    await fails(store.put('record', 'x', { condition: { ifAbsent: true } }), 'unavailable');
  });

  it('gives up on calls that hang, and leaves threads for the rest of the process', async () => {
    const fifo = path.join(root, 'fifo');
    execFileSync('mkfifo', [fifo]);
    const calls = new FileCalls(100);
    const opened = [];
    const hang = () => calls.run(() => opened[opened.push(open(fifo, 'r')) - 1]).catch(String);
    try {
      for (const outcome of await Promise.all(Array.from({ length: 10 }, hang))) {
        expect(outcome).to.include('did not answer within 100ms');
      }
      expect((await stat(root)).isDirectory()).to.equal(true);
    } finally {
      const writing = openSync(fifo, 'r+');
      for (const handle of await Promise.all(opened)) await handle.close();
      closeSync(writing);
    }
    expect(opened).to.have.length(2);
  });

  it('hides an unfinished upload, and sweeps it once it is old', async () => {
    async function* body() {
      yield Buffer.from('half');
      expect(await keysOf(store)).to.deep.equal([]);
      expect(await store.sweepUnfinished(Date.now() - 600_000)).to.equal(0);
      expect(await store.sweepUnfinished(Date.now() + 1)).to.equal(1);
    }
    await fails(store.upload('backup/data', body()), 'unavailable', 'temporary file was removed');
    expect(await keysOf(store)).to.deep.equal([]);
    expect(await store.sweepUnfinished(Date.now() + 1)).to.equal(0);
  });

  it('reports a key that it cannot delete, and deletes the rest', async () => {
    await store.put('folder/a', 'x');
    await store.put('b', 'x');
    expect((await store.delete(['folder', 'b'])).map(({ key }) => key)).to.deep.equal(['folder']);
    expect(await keysOf(store)).to.deep.equal(['folder/a']);
  });

  it('does not count an empty folder, and keeps objects from other users', async () => {
    await mkdir(path.join(root, 'empty/inner'), { recursive: true });
    await store.put('full/a', 'x');
    expect(await store.listFolders('')).to.deep.equal(['full']);
    expect((await stat(path.join(root, 'full/a'))).mode & 0o007).to.equal(0);
  });
});
