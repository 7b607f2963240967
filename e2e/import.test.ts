import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { importIn } from '../src/cluster/operations/import/state.js';
import { restoreIn } from '../src/cluster/operations/restore/state.js';
import { FREEZE, freezeSource } from '../src/import/freeze.js';
import { Source } from '../src/import/source.js';
import { readRecord, RECORD_KEY, swapRecord } from '../src/store/record-object.js';
import { putLeased } from '../test/journal/workload.js';
import { contents, numbered, putMany } from '../test/archive/workbench.js';
import { commandsOf } from '../test/docs/code-blocks.js';
import { needs } from '../test/parts/needs.js';
import { loopbackAddress, startPlainEtcd, type PlainOptions } from '../test/parts/plain-etcd.js';
import { change } from './harness/changes.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import { ApiServer } from './harness/kubernetes.js';
import { ctlJson, put, recordOf, valuesOn } from './harness/restoring.js';
import { until } from './harness/until.js';
import { Writer } from './harness/writer.js';

async function legacyBeside(cluster: TestCluster, options: PlainOptions) {
  const legacy = await startPlainEtcd(options);
  cluster.onClose(legacy.stop);
  return legacy;
}

function busyWith(cluster: TestCluster, client, prefix?: string) {
  const writer = new Writer(() => [client], { prefix });
  cluster.onClose(() => writer.stop());
  return writer;
}

const inGuide = (examples = {}) => commandsOf('move-in.md', 'From any etcd', examples);

const contentsOn = (host) => until(`a read on ${host.name}`, () => contents({ client: host.client() }));

const isServed = (host) =>
  host
    .client()
    .linearizableRevision({ timeoutMs: 500 })
    .then(
      () => true,
      () => false,
    );

describe('importing into three members', function () {
  needs('kubernetes', 'etcd 3.3.15', 'etcd 3.4.23', 'etcd 3.5');
  this.timeout(500_000).bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;

  it('moves kube-apiserver from a busy 3.4 with every object and resourceVersion', async () => {
    cluster = await create();
    const [legacy] = await Promise.all([legacyBeside(cluster, { version: '3.4.23' }), cluster.start()]);
    const api = await new ApiServer(cluster).start([legacy.url]);
    const writer = busyWith(cluster, legacy.client);
    await api.kubectl('create', 'configmap', 'before', '--from-literal=key=value');

    const { plan } = await ctlJson(cluster, 'import', 'start', '--from', legacy.url, '--yes');
    expect(plan.summary).to.match(/etcd 3\.4\.23, .*B, \d+ keys/);
    expect(await Promise.all(cluster.hosts.map(isServed))).to.eql([false, false, false]);
    await api.kubectl('create', 'configmap', 'during', '--from-literal=key=value');
    const objects = async () => {
      const lists = ['configmaps', 'namespaces'].map((kind) => api.kubectl('get', `--raw=/api/v1/${kind}`));
      const items = (await Promise.all(lists)).flatMap((list) => JSON.parse(list).items);
      return items.map(({ metadata: { name, uid, resourceVersion } }) => `${name} ${uid} ${resourceVersion}`);
    };
    const before = await objects();
    const [, cutOver] = inGuide();
    await change(cluster, cutOver);
    await Promise.all([writer.stop(), api.stop()]);

    expect(await legacy.client.alarms()).to.eql([FREEZE]);
    for (const host of cluster.hosts) expect(await writer.lostOn(host.client())).to.eql([]);
    expect(await contentsOn(cluster.hosts[0])).to.eql(await contents(legacy));
    await api.start();
    expect(await objects()).to.include.members(before);
    await api.kubectl('create', 'configmap', 'after', '--from-literal=key=value');
    await api.stop();
  });

  it('replaces that by a prefix of a 3.3, though the leader is killed at each step', async () => {
    const legacy = await legacyBeside(cluster, { version: '3.3.15' });
    await putMany(legacy.client, [...numbered('/kept/', 50), '/other']);
    await putLeased(legacy.client, '/kept/leased', 900);
    const writer = busyWith(cluster, legacy.client, '/kept/ledger/');
    const start = ['import', 'start', '--from', legacy.url, '--prefix', '/kept/', '--yes'];
    const { revision } = await cluster.untilHealthy();
    expect((await cluster.ctl(...start)).stderr).to.match(/holds \d+ keys[^]*--replace/);

    const steps = new Set<string>();
    const look = () => {
      const record = JSON.parse(readFileSync(path.join(cluster.storeDir, RECORD_KEY), 'utf8'));
      const { phase, cutover } = importIn(record) ?? {};
      const step = phase && [phase, Boolean(cutover), restoreIn(record)?.phase === 'opening'].join();
      const leader = cluster.host(record.leader);
      if (!step || steps.has(step) || !cluster.hosts.every(({ isUp }) => isUp)) return;
      steps.add(step);
      void leader.stop('SIGKILL').then(() => leader.start());
    };
    const looking = setInterval(look, 10);
    cluster.onClose(() => clearInterval(looking));
    // Whatever a client can read from here on is the old data, or the whole of the new.
    const seen = new Set<string>();
    let isOver = false;
    const reading = until(
      'the end',
      async () => {
        const count = (key: string) => ({
          request_range: { key: Buffer.from(key), range_end: Buffer.from(`${key}~`), count_only: true },
        });
        const success = ['/registry/', '/kept/', '/other'].map(count);
        const { responses } = await cluster.hosts[0]
          .client()
          .raw.kv.txn({ success }, { deadline: Date.now() + 2000 });
        const [old, kept, other] = responses.map(({ response_range }) => response_range.count);
        seen.add(old === '0' ? `${kept} kept, ${other} other` : `old, ${kept} kept`);
        return isOver;
      },
      { timeoutMs: 480_000 },
    );

    // The ctl may lose its daemon, and the import goes on without it.
    await until(
      'the import to begin',
      async () => steps.size > 0 || void (await cluster.ctl(...start, '--replace')),
      { timeoutMs: 200_000 },
    );
    await until(
      'the cut-over to begin',
      async () => {
        await cluster.until(
          'the copy to follow',
          ({ operation }) => !operation || !['saving', 'loading', 'catching-up'].includes(operation.phase),
        );
        const state = importIn(await recordOf(cluster));
        const hasBegun = !state || state.cutover;
        return hasBegun || void (await cluster.ctl('import', 'cutover', '--freeze', '--yes'));
      },
      { timeoutMs: 200_000, everyMs: 1000 },
    );
    await until('the import to end', async () => !importIn(await recordOf(cluster)), { timeoutMs: 200_000 });
    const after = await cluster.untilHealthy();
    isOver = true;
    await Promise.all([reading, writer.stop()]);

    expect(after.lastOutcome).to.include({ kind: 'import', result: 'done' });
    expect(steps.size).to.be.at.least(4);
    expect(after.revision >= revision + 10n ** 9n).to.equal(true);
    const kept = (await contents(legacy)).filter(({ key }) => String(key).startsWith('/kept/'));
    for (const host of cluster.hosts) expect(await contentsOn(host)).to.eql(kept);
    seen.delete('old, 0 kept');
    expect([...seen]).to.eql([`${kept.length} kept, 0 other`]);
  });
});

describe('importing into one member', function () {
  needs('etcd 3.2.21', 'etcd 3.4.23', 'etcd 3.5');
  this.timeout(300_000).bail(true);
  const create = useClusters({ per: 'suite' });
  let cluster: TestCluster;

  it('is born from a 3.2 with no operator, and ignores the flag afterwards', async () => {
    cluster = await create({ hosts: 1 });
    const [host] = cluster.hosts;
    const legacy = await legacyBeside(cluster, { version: '3.2.21' });
    await putMany(legacy.client, numbered('/old/', 20));
    await legacy.members[0].kill();
    host.flags = [`--import-from=${legacy.url}`];
    host.start();
    await cluster.until('the refusal', ({ waitingFor }) => waitingFor.includes('the source is unreachable'));
    expect(readdirSync(path.join(cluster.storeDir, 'control'))).not.to.include(path.basename(RECORD_KEY));

    legacy.members[0].start();
    const first = await until('clients to get in', () => contents({ client: host.client() }), {
      timeoutMs: 200_000,
    });
    expect(first).to.eql(await contents(legacy));
    await cluster.untilHealthy();
    await put(host, 'state', 'new');
    await host.stop();
    expect(await (await cluster.start()).status()).to.include({ epoch: 2 });
    expect(await valuesOn([host], 'state')).to.eql(['new']);
  });

  it('gives a cut-over up at its deadline, thaws the source, and on abort takes its data back', async () => {
    const [host] = cluster.hosts;
    const dead = await cluster.ctl(
      'import',
      'start',
      '--from',
      `http://${loopbackAddress()}:2379`,
      '--replace',
      '--yes',
    );
    expect([dead.code, dead.stderr]).to.satisfy(([code, text]) => code === 1 && text.includes('unreachable'));

    const file = (name: string, content: Buffer) => (
      writeFileSync(path.join(cluster.dir, name), content),
      path.join(cluster.dir, name)
    );
    const pki = path.join(host.dataDir, 'pki', (await recordOf(cluster)).token, 'peers');
    const tls = {
      caFile: file('ca.crt', readFileSync(`${pki}/ca.crt`)),
      certFile: file('me.crt', readFileSync(`${pki}/me.crt`)),
      keyFile: file('me.key', readFileSync(`${pki}/me.key`)),
    };
    const legacy = await legacyBeside(cluster, { version: '3.4.23', tls, address: host.address });
    const writer = busyWith(cluster, legacy.client);
    const [start] = inGuide({
      'https://old-1:2379,https://old-2:2379,https://old-3:2379': legacy.url,
      'ca.pem': tls.caFile,
      'client.pem': tls.certFile,
      'client-key.pem': tls.keyFile,
    });
    await ctlJson(cluster, ...start, '--replace', '--yes');
    expect(
      JSON.stringify(await recordOf(cluster), (_key, value) => (typeof value === 'bigint' ? '' : value)),
    ).not.to.include('PRIVATE KEY');

    const late = await cluster.ctl('import', 'cutover', '--quiet-for=1m', '--deadline=1s', '--yes');
    expect(late.stdout).to.include('the source did not stop taking writes');

    // As after a daemon that died between the freeze and the end of its cut-over.
    await host.stop('SIGKILL');
    const source = new Source({
      urls: [legacy.url],
      tls: { ca: readFileSync(tls.caFile), cert: readFileSync(tls.certFile), key: readFileSync(tls.keyFile) },
    });
    await freezeSource(source).finally(() => source.close());
    const { record, version } = await readRecord(cluster.store);
    const { signingKey } = JSON.parse(
      readFileSync(path.join(host.dataDir, 'etcd-manager/record.json'), 'utf8'),
    );
    const cutover = { id: 'overdue', freeze: true, quietMs: 0, deadlineMs: Date.now() };
    const frozen = { ...importIn(record), cutover, frozenBy: cutover.id };
    const next = { ...record, serial: record.serial + 1, nonce: 'last', operations: [frozen], signingKey };
    await swapRecord(cluster.store, next, version);
    host.start();
    await writer.progress();

    await ctlJson(cluster, 'import', 'abort', '--yes');
    await cluster.untilHealthy();
    expect(await valuesOn([host], 'state')).to.eql(['new']);
    await until(
      'its key to be deleted',
      () => !readdirSync(path.join(cluster.storeDir, 'control')).join().includes('import'),
    );
  });
});
