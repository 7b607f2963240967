import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { writeHostsBlock } from '../../src/network/hosts-file.js';
import { needs } from '../parts/needs.js';
import { fails } from '../store/contract.js';

const begin = (name) => `# Begin host entries managed by etcd-manager[${name}] - do not edit\n`;
const end = (name) => `# End host entries managed by etcd-manager[${name}]\n`;
const block = (name, address) => `${begin(name)}${address}\t${name}-a\n${end(name)}`;

describe('the hosts file', () => {
  let dir, file;
  const read = () => readFileSync(file, 'latin1');
  const put = (text) => writeFileSync(file, text, 'latin1');
  const write = (clusterName, address) =>
    writeHostsBlock({ file, clusterName, entries: [{ host: `${clusterName}-a`, address }] });

  beforeEach(() => {
    dir = mkdtempSync(path.join(tmpdir(), 'hosts-'));
    file = path.join(dir, 'hosts');
  });
  afterEach(() => rmSync(dir, { recursive: true }));

  it('comes out as kOps writes it', async () => {
    put('127.0.0.1\tlocalhost\n');
    const entries = ['c', 'a', 'b', 'a'].map((name) => ({
      host: `etcd-${name}.internal.example.test`,
      address: `127.0.10.${' abc'.indexOf(name)}`,
    }));
    expect(await writeHostsBlock({ file, clusterName: 'etcd', entries })).to.equal(true);
    expect(read()).to.equal(readFileSync('test/fixtures/kops/hosts-block.txt', 'latin1'));
  });

  it('keeps other lines byte for byte, whatever their line ends and encoding', async () => {
    const [above, below] = ['\xef\xbb\xbf127.0.0.1 localhost \r\n# caf\xe9\r\n\r\n', '::1  six\r\n# last'];
    put(above + block('etcd', '10.0.0.1').replaceAll('\n', '\r\n') + below);
    await write('etcd', '10.0.0.2');
    expect(read()).to.equal(`${above}${below}\n\n${block('etcd', '10.0.0.2')}`);
  });

  it('is not written when its block is right, even if another block follows', async () => {
    await write('etcd', '10.0.0.1');
    await write('events', '10.0.0.1');
    const { mtimeNs } = statSync(file, { bigint: true });
    expect([await write('etcd', '10.0.0.1'), await write('events', '10.0.0.1')]).to.eql([false, false]);
    expect(statSync(file, { bigint: true }).mtimeNs).to.equal(mtimeNs);
  });

  it('is refused past 16 MiB, and left as it is', async () => {
    put('');
    truncateSync(file, 2 ** 30);
    await fails(write('etcd', '10.0.0.1'), 'failed', 'larger than 16 MiB');
    expect(statSync(file).size).to.equal(2 ** 30);
  });

  it('loses nothing after a begin marker that has no end', async () => {
    const text = `${begin('etcd')}10.9.9.9 database\n`;
    put(text);
    await write('etcd', '10.0.0.1');
    await write('etcd', '10.0.0.2');
    expect(read()).to.equal(`${text}\n${block('etcd', '10.0.0.2')}`);
  });

  it('refuses names and addresses that would not stay text', async () => {
    put('127.0.0.1 localhost\n');
    for (const [clusterName, host, address] of [
      ['etcd', 'a\n1.2.3.4 bank', '10.0.0.1'],
      ['etcd', 'a b', '10.0.0.1'],
      ['etcd', 'a', '10.0.0.1 bank'],
      ['etcd]\n', 'a', '10.0.0.1'],
    ]) {
      const error = await writeHostsBlock({ file, clusterName, entries: [{ host, address }] }).catch(
        (e) => e,
      );
      expect(error.code).to.equal('usage');
    }
    expect(read()).to.equal('127.0.0.1 localhost\n');
  });

  it('recovers from an edit that was cut at any page boundary', async () => {
    const others = Array.from({ length: 600 }, (_, index) => `10.1.0.1 host-${index}\n`).join('');
    const handle = await open(file, 'w');
    const files = Object.getPrototypeOf(handle);
    await handle.close();
    const realWrite = files.write;
    let cuts = 0;
    for (let survived = false; !survived; cuts++) {
      put(block('etcd', '10.0.0.1') + others);
      let pagesLeft = cuts;
      files.write = async function (text, position, encoding) {
        for (let done = 0; done < text.length;) {
          if (pagesLeft-- === 0) throw new Error('killed');
          const page = text.slice(done, done + 4096 - ((position + done) % 4096));
          done += (await realWrite.call(this, page, position + done, encoding)).bytesWritten;
        }
        return { bytesWritten: text.length };
      };
      survived = await write('etcd', '10.0.0.22').catch(() => false);
      files.write = realWrite;
      await write('etcd', '10.0.0.22');
      expect(read().replace(/\n+/g, '\n')).to.equal(others + block('etcd', '10.0.0.22'));
    }
    expect(cuts).to.be.above(5);
  });

  it('stays whole while two daemons edit it a thousand times and are killed', async () => {
    const others = '127.0.0.1 localhost\r\n# kept\n\n';
    put(`${others}${block('etcd', '10.0.0.1')}\n${block('events', '10.0.0.1')}`);
    const editUntilKilled = async (clusterName) => {
      const child = spawn(
        process.execPath,
        ['--import=tsx', 'test/network/hosts-editor.ts', file, clusterName],
        {
          stdio: ['ignore', 'pipe', 'inherit'],
        },
      );
      let edits = 0;
      child.stdout.on('data', (dots) => (edits += dots.length) >= 170 && child.kill('SIGKILL'));
      expect((await once(child, 'exit'))[1]).to.equal('SIGKILL');
    };
    for (let round = 0; round < 3; round++) {
      await Promise.all([editUntilKilled('etcd'), editUntilKilled('events')]);
      const blocks = /# Begin .*\[(\w+)\].*\n(?:[\d.]+\t\1-\w\n)+# End .*\[\1\]\n/g;
      expect([...read().matchAll(blocks)].map(([, name]) => name).sort()).to.eql(['etcd', 'events']);
      expect(read().replace(blocks, '').trimEnd()).to.equal(others.trimEnd());
    }
  });

  describe('as a bind mount', () => {
    needs('root');
    it('is changed for both of its paths', async () => {
      const source = path.join(dir, 'source');
      writeFileSync(source, '');
      put('');
      execFileSync('mount', ['--bind', source, file]);
      await write('etcd', '10.0.0.1').finally(() => execFileSync('umount', [file]));
      expect(readFileSync(source, 'utf8')).to.equal(block('etcd', '10.0.0.1'));
    });
  });
});
