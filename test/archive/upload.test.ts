import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { crc32, deflateRawSync, gzipSync } from 'node:zlib';
import { expect } from 'chai';
import { verifyBackup } from '../../src/archive/drill.js';
import { uploadBackup } from '../../src/archive/upload.js';
import { needs } from '../parts/needs.js';
import { startPlainEtcd } from '../parts/plain-etcd.js';
import { DEFAULT_ETCD } from '../parts/programs.js';
import { openBackup } from '../../src/archive/open-backup.js';
import { collect, contents, failure, numbered, putMany, workbench } from './workbench.js';

const PAGE_BYTES = 4096;

/** As Go's archive/zip writes one, and so k3s: each file's sizes and checksum come only after its data. */
function zipOf(files: Record<string, Buffer>): Buffer {
  const numbers = (bytes, ...values) =>
    Buffer.concat(values.map((value) => Buffer.from(Uint32Array.of(value).buffer, 0, bytes)));
  const [body, index] = [[], []];
  for (const [name, content] of Object.entries(files)) {
    const packed = deflateRawSync(content);
    const sums = numbers(4, crc32(content), packed.length, content.length);
    const [method, lengths] = [numbers(2, 20, 8, 8, 0, 33), numbers(2, name.length, 0)];
    const at = numbers(4, 0, Buffer.concat(body).length);
    body.push(numbers(4, 0x04034b50), method, Buffer.alloc(12), lengths, Buffer.from(name), packed);
    body.push(numbers(4, 0x08074b50), sums);
    index.push(
      numbers(4, 0x02014b50),
      numbers(2, 20),
      method,
      sums,
      lengths,
      Buffer.alloc(6),
      at,
      Buffer.from(name),
    );
  }
  const count = Object.keys(files).length;
  const places = numbers(4, Buffer.concat(index).length, Buffer.concat(body).length);
  return Buffer.concat([
    ...body,
    ...index,
    numbers(4, 0x06054b50),
    numbers(2, 0, 0, count, count),
    places,
    numbers(2, 0),
  ]);
}

for (const version of ['3.3.15', DEFAULT_ETCD]) {
  describe(`uploading the files that people have of etcd ${version}`, () => {
    needs('etcdutl', `etcd ${version}`);
    const bench = workbench();
    let truth, snapshot, database;

    before(async () => {
      const { client, members, stop } = await startPlainEtcd({ version });
      try {
        await putMany(client, numbered('/old/', 300), 'x'.repeat(200));
        await client.raw.delete().prefix('/old/001');
        await client.compact(await client.linearizableRevision());
        for (const key of numbered('/new/', 200)) await client.raw.put(key).value(`the value of ${key}`);
        await client.raw.delete().key('/new/00000');
        truth = await contents({ client });
        snapshot = Buffer.concat(await collect(client.snapshot()));
        await client.raw.put('/last').value('1');
        await members[0].kill('SIGTERM');
        database = readFileSync(path.join(members[0].dataDir, 'member/snap/db'));
      } finally {
        await stop();
      }
    });

    function upload(bytes) {
      writeFileSync(bench.file('given'), bytes);
      return uploadBackup({ store: bench.store, workDir: bench.file('work'), file: bench.file('given') });
    }

    async function keysOf({ name }) {
      const opened = await openBackup({ ...bench.tools, name, version });
      return contents(opened).finally(opened.close);
    }

    it("takes a member's db file as of its last commit, and says what it may lack", async () => {
      const uploaded = await upload(database);
      expect(uploaded.warnings.join()).to.match(/lacks the last writes.*no checksum/);
      const [last, ...others] = await keysOf(uploaded);
      expect([String(last.key), others]).to.deep.equal(['/last', truth]);
      expect(await verifyBackup({ ...bench.tools, name: uploaded.name, version })).to.include({
        keyCount: 400,
      });
      for (const packed of [gzipSync(database), zipOf({ db: database })])
        expect((await upload(packed)).sidecar.snapshotSha256).to.equal(uploaded.sidecar.snapshotSha256);
    });

    it("takes k3s' zip file, and one with other files beside the snapshot", async () => {
      const plain = await upload(snapshot);
      for (const files of [
        { 'on-demand-server-1700000000': snapshot },
        {
          '/etc/cluster.rkestate': Buffer.from('{}'),
          '/backup/': Buffer.alloc(0),
          '/backup/daily': snapshot,
        },
      ]) {
        const { sidecar, warnings } = await upload(zipOf(files));
        expect([sidecar.snapshotSha256, warnings]).to.deep.equal([plain.sidecar.snapshotSha256, []]);
      }
    });

    it('refuses a db file or a zip file that is damaged, and stores nothing', async () => {
      // A value's earlier copies lie on pages that are free, so every page with it is changed.
      const withPages = (marker, change) => {
        const copy = Buffer.from(database);
        for (let at = 0; (at = database.indexOf(marker, at + 1)) > 0;)
          change(copy.subarray(at - (at % PAGE_BYTES)).subarray(0, PAGE_BYTES));
        return copy;
      };
      const lastAt = database.lastIndexOf('the value of /new/00190');
      const laterPage = database.subarray(lastAt - (lastAt % PAGE_BYTES));
      const flipped = (bytes, ...places) => bytes.map((byte, at) => (places.includes(at) ? byte ^ 1 : byte));
      // Only the checksum shows a changed value. A changed page header may be refused before that is read.
      const altered = flipped(snapshot, snapshot.indexOf('the value of /new/00050'));
      const zip = zipOf({ db: database });
      for (const [bytes, cause] of [
        [database.subarray(0, 5 * PAGE_BYTES), /given is damaged: it ends after/],
        [
          withPages('the value of /new/00050', (page) => page.fill(0)),
          /given is damaged: page \d+ holds something else/,
        ],
        [
          withPages('the value of /new/00050', (page) => laterPage.copy(page, 8, 8)),
          /given is damaged: it lacks revision/,
        ],
        [flipped(database, 72, PAGE_BYTES + 72), /neither of its headers/],
        [
          withPages('consistent_index', (page) => page.write('y', page.indexOf('consistent_index') + 15)),
          /not etcd's/,
        ],
        [altered, /its checksum does not match/],
        [zipOf({ snapshot: altered }), /its checksum does not match/],
        [flipped(zip, zip.lastIndexOf('PK\x01\x02') + 16), /does not unzip \(its checksum/],
        [zip.subarray(0, -100), /does not unzip/],
        [zipOf({ notes: Buffer.from('hello') }), /a zip file with no etcd snapshot/],
      ])
        await failure(upload(bytes), 'damaged', cause);
      await failure(upload(zipOf({ a: snapshot, b: snapshot })), 'usage', /holds 2 snapshots/);
      expect(await collect(bench.store.list(''))).to.deep.equal([]);
    });
  });
}
