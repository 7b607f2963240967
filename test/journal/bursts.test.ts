import { expect } from 'chai';
import { furthest, listEntries } from '../../src/journal/entries.js';
import { LeaseTtls } from '../../src/journal/lease-ttls.js';
import { readJournal } from '../../src/journal/read.js';
import { JournalWriter } from '../../src/journal/writer.js';
import { EtcdClient } from '../../src/etcd/client.js';
import { httpGet } from '../../src/etcd/connection.js';
import { systemClock } from '../../src/runtime/clock.js';
import { silentLog } from '../../src/runtime/log.js';
import { needs } from '../parts/needs.js';
import { loopbackAddress, startPlainEtcd } from '../parts/plain-etcd.js';
import {
  collect,
  emptyBase,
  failure,
  lineage,
  numbered,
  putMany,
  until,
  workbench,
} from '../archive/workbench.js';
import { putLeased } from './workload.js';

const DAY_SECONDS = 86_400;
const hurriedClock = { ...systemClock, monotonicMs: () => performance.now() * 100 };

describe("the journal at Kubernetes' sizes", () => {
  needs('etcdutl');
  const bench = workbench();

  async function etcd(variables = { ETCD_UNSAFE_NO_FSYNC: 'true' }) {
    const started = await startPlainEtcd({ variables });
    bench.later(started.stop);
    return started;
  }

  function write(client, more = {}) {
    const options = { store: bench.store, lineage, bases: emptyBase, intervalMs: 50, client };
    const stop = new AbortController();
    const running = new JournalWriter({ ...options, clock: systemClock, log: silentLog, ...more }).run(
      stop.signal,
    );
    const end = () => (stop.abort(), running);
    bench.later(end);
    return end;
  }

  async function journalled(last) {
    await until(async () => furthest(await listEntries(bench.store, lineage))?.last >= last, 120_000);
    return (await collect(readJournal(bench.store, lineage, { first: 2n, last }))).flat();
  }

  function deadClient() {
    const client = new EtcdClient({ url: `http://${loopbackAddress()}:1` });
    bench.later(() => client.close());
    return client;
  }

  /** Lets the writer's watch through, and then sends its questions about leases nowhere. */
  function failingAfterWatch(client) {
    const dead = deadClient();
    const state = { refused: 0 };
    const pool = {
      withConnection(service, use) {
        if (service === 'Lease') state.refused++;
        return (service === 'Lease' ? dead : client).raw.pool.withConnection(service, use);
      },
    };
    const broken = new Proxy(client, {
      get: (target, name) => (name === 'raw' ? { pool } : (target[name]?.bind?.(target) ?? target[name])),
    });
    return Object.assign(state, { client: () => broken });
  }

  it('stores a delete of 100,000 keys as one revision, which etcd does not have to cut up', async () => {
    const { client, url } = await etcd();
    const keys = numbered('/registry/events/default/pod-', 100_000);
    await putMany(client, keys);
    await client.raw.delete().prefix('/registry/');
    const revision = await client.linearizableRevision();
    write(() => client);
    const { events } = (await journalled(revision)).at(-1);
    expect(events.map(({ key, value }) => value ?? String(key)).join()).to.equal(keys.join());
    const metrics = await httpGet({ url }, '/metrics', AbortSignal.timeout(30_000));
    const [, sent] = /^grpc_server_msg_sent_total\{grpc_method="Watch".*\} (\d+)$/m.exec(metrics);
    expect(Number(sent), "the watch's creation, and all its revisions").to.equal(2);
  });

  it('gives each of 10,000 new leases its own TTL, and one that has ended 60 seconds', async () => {
    const { client } = await etcd();
    const { kv, leaseClient } = client.raw;
    for (let done = 0; done < 10_000; done += 100) {
      const ids = Array.from({ length: 100 }, (_, n) => done + n + 1);
      await Promise.all(ids.map((ID) => leaseClient.leaseGrant({ ID, TTL: DAY_SECONDS + ID })));
      await kv.txn({
        success: ids.map((lease) => ({ request_put: { key: Buffer.from(`/${lease}`), lease } })),
      });
    }
    await leaseClient.leaseRevoke({ ID: 7 });
    write(() => client);
    const puts = (await journalled(101n)).flatMap(({ events }) => events);
    expect(puts).to.have.length(10_000);
    const others = puts.filter(({ lease, ttlSeconds }) => ttlSeconds !== DAY_SECONDS + Number(lease));
    expect(others.map(({ lease, ttlSeconds }) => [lease, ttlSeconds])).to.deep.equal([[7n, 60]]);
  }).timeout(240_000); // 20,000 calls to etcd

  it('waits for the true TTL while etcd restarts', async () => {
    const { client, members } = await etcd({});
    const lease = BigInt(await putLeased(client, '/leased', DAY_SECONDS));
    await members[0].kill();
    let asked = 0;
    const { signal } = new AbortController();
    const ttls = new LeaseTtls({
      client: () => (asked++, client),
      fallback: () => 1,
      clock: systemClock,
      signal,
    });
    const answer = ttls.of(lease);
    await until(() => asked > 3);
    members[0].start();
    expect(await answer).to.equal(DAY_SECONDS);
  });

  it('leaves a lease to the next writer when it is stopped with no answer', async () => {
    const { client } = await etcd();
    await putLeased(client, '/leased', DAY_SECONDS);
    const failing = failingAfterWatch(client);
    const stop = write(failing.client);
    await until(() => failing.refused > 0);
    await stop();
    expect(await listEntries(bench.store, lineage)).to.deep.equal([]);
    write(() => client);
    expect((await journalled(2n))[0].events[0].ttlSeconds).to.equal(DAY_SECONDS);
  });

  it('goes on with an hour, and says so, when etcd never answers about leases', async () => {
    const { client } = await etcd();
    await putLeased(client, '/leased', DAY_SECONDS);
    const warnings = [];
    const log = { ...silentLog, warn: (message) => warnings.push(message) };
    write(failingAfterWatch(client).client, { clock: hurriedClock, log });
    expect((await journalled(2n))[0].events[0].ttlSeconds).to.equal(3600);
    expect(warnings.join()).to.include("cannot ask for a lease's TTL, and records 3600 seconds");
  });

  it("never guesses for an import, and gives up on all of a burst's leases at once", async () => {
    const client = deadClient();
    let asked = 0;
    const { signal } = new AbortController();
    const ttls = new LeaseTtls({ client: () => (asked++, client), clock: hurriedClock, signal });
    const answers = Array.from({ length: 5000 }, (_, n) => ttls.of(BigInt(n + 1)));
    await failure(answers.at(-1), 'unavailable', /ECONNREFUSED/);
    expect(asked).to.be.below(5000);
  });
});
