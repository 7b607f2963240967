import { writeFileSync } from 'node:fs';
import { expect } from 'chai';
import { verifyBackup } from '../../src/archive/drill.js';
import { furthest, listEntries } from '../../src/journal/entries.js';
import { openMoment } from '../../src/journal/replay.js';
import { resolveMoment } from '../../src/journal/resolve.js';
import { JournalWriter } from '../../src/journal/writer.js';
import { openSnapshot } from '../../src/snapshot/open-snapshot.js';
import { download } from '../../src/api/backups/download.js';
import { repliesOf } from '../../src/api/backups/replies.js';
import { verify } from '../../src/api/backups/verify.js';
import { uploadBackup } from '../../src/archive/upload.js';
import { systemClock as clock } from '../../src/runtime/clock.js';
import { silentLog as log } from '../../src/runtime/log.js';
import { needs } from '../parts/needs.js';
import { startPlainEtcd } from '../parts/plain-etcd.js';
import { altered, collect, contents, emptyBase, failure, lineage, until, workbench } from './workbench.js';

describe('`latest`, to a restore, a download and a verification', () => {
  needs('etcdutl');
  const bench = workbench();
  let client;
  beforeEach(async () => {
    const etcd = await startPlainEtcd();
    bench.later(etcd.stop);
    ({ client } = etcd);
  });

  const replies = (job, tools, name = 'latest') =>
    collect(
      repliesOf(new AbortController().signal, (caller) =>
        job(
          { ...bench.tools, ...tools, withTools: (work) => work({ ...bench.tools, ...tools }) },
          { name },
          caller,
        ),
      ),
    );
  const keysOf = async (opened) =>
    (await contents(opened).finally(opened.close)).map(({ key }) => String(key));

  async function downloaded(name?) {
    const parts = await replies(download, {}, name);
    writeFileSync(bench.file('downloaded'), Buffer.concat(parts.flatMap(({ data }) => data ?? [])));
    const keys = await keysOf(await openSnapshot(bench.file('downloaded'), bench.tools));
    return { keys, notes: parts.find(({ at }) => at).at.notes };
  }

  async function expectLatest(base, keys) {
    const plan = await resolveMoment(bench.store, { kind: 'latest' });
    expect([plan.base, await keysOf(await openMoment({ ...bench.tools, plan }))]).to.deep.equal([
      base.name,
      keys,
    ]);
    expect(await downloaded()).to.deep.equal({ keys, notes: plan.notes });
    const drill = (name) => verifyBackup({ ...bench.tools, name });
    expect((await replies(verify, { drill })).at(-1).proof).to.deep.include({
      name: base.name,
      warnings: plan.notes,
    });
  }

  async function uploads(count) {
    const file = bench.file('snapshot');
    writeFileSync(file, Buffer.concat(await collect(client.snapshot())));
    let last;
    while (count-- > 0) last = await uploadBackup({ store: bench.store, file });
    return last;
  }

  it("is the cluster's last write, where its only backup is its empty first one and 14 uploads follow", async () => {
    const empty = await bench.backUp(client);
    const stop = new AbortController();
    const options = { store: bench.store, lineage, bases: emptyBase, intervalMs: 50, clock, log };
    const writing = new JournalWriter({ ...options, client: () => client }).run(stop.signal);
    bench.later(() => (stop.abort(), writing));
    await client.raw.put('a').value('1');
    await client.raw.put('b').value('1');
    await until(async () => furthest(await listEntries(bench.store, lineage))?.last === 3n);
    await uploads(14);
    await expectLatest(empty, ['a', 'b']);
    expect(await downloaded('2')).to.deep.include({ keys: ['a'] });
    const binaries = altered(bench.tools.binaries, { versions: async () => ['3.7.1'] });
    const { hint } = await failure(replies(download, { binaries }), 'not-found', /needs etcd 3\.5/);
    expect(hint).to.include(empty.name);
  });

  it('is not an empty backup that a clock dated after the good ones', async () => {
    await bench.backUp(client, { clock: { ...clock, wallMs: () => Date.now() + 86_400_000 } });
    await client.raw.put('a').value('1');
    await expectLatest(await bench.backUp(client), ['a']);
  });

  it('is an upload, where the cluster has never held a key', async () => {
    await bench.backUp(client);
    await client.raw.put('elsewhere').value('1');
    await expectLatest(await uploads(2), ['elsewhere']);
  });
});
