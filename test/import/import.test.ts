import { expect } from 'chai';
import { finishFollowing, trimToPrefix } from '../../src/import/cut-over.js';
import { Replicator } from '../../src/import/replicator.js';
import { FREEZE, freezeSource, unfreezeSource } from '../../src/import/freeze.js';
import { inspectSource } from '../../src/import/inspect.js';
import { saveSourceSnapshot } from '../../src/import/load.js';
import { mirrorHousekeeping } from '../../src/import/mirror.js';
import { authMarkOf, verifyAuth } from '../../src/import/source-auth.js';
import { Source } from '../../src/import/source.js';
import { verifyAt, verifyBulk } from '../../src/import/verify.js';
import { firstClientWrite } from '../../src/import/writes.js';
import { getKey } from '../../src/snapshot/keys.js';
import { openSnapshot } from '../../src/snapshot/open-snapshot.js';
import { addUser, authOn, rootTls, switchAuthOn } from '../parts/etcd-auth.js';
import { needs } from '../parts/needs.js';
import { loopbackAddress, startPlainEtcd } from '../parts/plain-etcd.js';
import { putLeased, runWorkload } from '../journal/workload.js';
import { contents, failure, numbered, overdue, putMany, until, workbench } from '../archive/workbench.js';

describe('importing a legacy cluster', () => {
  needs('etcdutl', 'etcd 3.2.21', 'etcd 3.3.15', 'etcd 3.4.23', 'etcd 3.5.30');
  const bench = workbench();

  async function legacy(options) {
    const etcd = await startPlainEtcd({ version: '3.4.23', ...options });
    const urls = etcd.members.map(({ url }) => url);
    const source = new Source({ urls });
    bench.later(() => (source.close(), etcd.stop()));
    return { ...etcd, urls, source };
  }

  async function copyOf(source, prefix?) {
    const file = bench.file('source.db');
    await saveSourceSnapshot(source, { ...bench.tools, file });
    const opened = await openSnapshot(file, bench.tools);
    bench.later(opened.close);
    const follow = async () => {
      const peer = { url: `unix://${opened.peerSocket}` };
      const follower = await Replicator.start({ source, target: opened.client, peer, prefix });
      bench.later(() => follower.stop());
      return follower;
    };
    return { target: opened.client, follow };
  }

  for (const [version, method] of [
    ['3.2.21', 'keys'],
    ['3.3.15', 'hash'],
    ['3.4.23', 'hash'],
  ]) {
    it(`copies a busy ${version} with its revisions and leases, across a change of leader`, async () => {
      const { client, urls, source, url } = await legacy({ version, variables: { ETCD_ENABLE_V2: 'true' } });
      await putMany(client, numbered('/old/', 200));
      expect(await inspectSource({ urls })).to.deep.include({
        version,
        keyCount: 200,
        v2Data: 'no',
        auth: false,
        warnings: [],
      });
      await fetch(`${url}/v2/keys/flannel?value=1`, { method: 'PUT' });
      expect((await inspectSource({ urls })).warnings).to.deep.equal([
        'the source holds v2 data, which is not copied',
      ]);

      const { target, follow } = await copyOf(source);
      await runWorkload(client, { seed: 1, steps: 60 });
      const first = await follow();
      const busy = runWorkload(client, { seed: 2, steps: 60 });
      const verified = await verifyBulk(first);
      await first.halt();
      await busy;
      const lease = await putLeased(client, '/leased', 900);
      const second = await follow();
      await first.stop();
      await client.raw.delete().prefix('/a/');
      await client.raw.delete().prefix('/b/');
      const final = await finishFollowing(second, { verified, quietMs: 100 });

      expect([verified.method, final.method]).to.deep.equal([method, 'changes']);
      expect(await target.linearizableRevision()).to.equal(await client.linearizableRevision());
      expect(await contents({ client: target })).to.deep.equal(await contents({ client }));
      expect(await target.raw.leaseClient.leaseTimeToLive({ ID: lease })).to.include({ grantedTTL: '900' });
      if (version === '3.2.21') return failure(freezeSource(source), 'refused', /only 3.3 or later/);
      expect(await freezeSource(source)).to.equal(final.revision);
      expect(await client.raw.put('x').value('1').catch(String)).to.match(/corrupt cluster/);
      await unfreezeSource(source);
      await client.raw.put('x').value('1');
    });
  }

  it('fails over between endpoints, freezes under a writer, and refuses a source without quorum', async () => {
    const { members, urls, source } = await legacy({ size: 3 });
    const { target, follow } = await copyOf(source);
    const follower = await follow();
    await members[0].client.raw.put('before').value('1');
    await follower.caughtUp();
    await members[0].kill();
    const { client } = members[2];
    let acknowledged = 0;
    const writing = until(() =>
      client.raw.kv
        .put(
          { key: Buffer.from('n'), value: Buffer.from(`${acknowledged + 1}`) },
          { deadline: Date.now() + 2000 },
        )
        .then(
          () => void acknowledged++,
          (error) => /corrupt cluster/.test(error.message),
        ),
    );
    await until(() => acknowledged > 10);
    expect((await inspectSource({ urls })).warnings.join()).to.include(urls[0]);
    const { ID } = await client.raw.leaseClient.leaseGrant({ TTL: 700 });
    const last = await freezeSource(source);
    await writing;
    expect(await finishFollowing(follower, { quietMs: 0 })).to.include({ revision: last });
    expect(String((await getKey({ client: target }, 'n')).value)).to.equal(`${acknowledged}`);
    expect(await target.raw.leaseClient.leaseTimeToLive({ ID })).to.include({ grantedTTL: '700' });
    expect(await client.alarms()).to.deep.equal([FREEZE]);

    await members[1].kill();
    await until(async () => (await client.status()).leaderId === 0n);
    await failure(inspectSource({ urls }), 'refused', /has no quorum/);
  });

  it('follows into a cluster through the peer URL of a member that does not lead it', async () => {
    const [{ client, source }, staged] = await Promise.all([
      legacy({}),
      legacy({ version: '3.5.16', size: 3 }),
    ]);
    const statuses = await Promise.all(staged.members.map((member) => member.client.status()));
    const member = staged.members[statuses.findIndex(({ memberId, leaderId }) => memberId !== leaderId)];
    await putMany(client, numbered('/many/', 300));
    const follower = await Replicator.start({ source, target: member.client, peer: { url: member.peerUrl } });
    bench.later(() => follower.stop());
    // More deletes than a Txn call may hold.
    await client.raw.delete().prefix('/many/');
    for (let n = 0; n < 20; n++) await putLeased(client, `/leased/${n}`, 900);
    const { revision } = await finishFollowing(follower, { quietMs: 0 });
    for (const each of staged.members) {
      await each.client.linearizableRevision();
      expect(await each.client.hashKv(revision)).to.deep.equal(await client.hashKv(revision));
    }
  });

  it('copies a prefix while other keys keep changing, and mirrors compactions and ended leases', async () => {
    const { client, source } = await legacy({});
    await putMany(client, ['/a', '/b/1', '/c']);
    const { target, follow } = await copyOf(source, '/b/');
    const follower = await follow();
    const lease = await putLeased(client, '/b/2', 900);
    await follower.caughtUp();
    await client.raw.leaseClient.leaseRevoke({ ID: lease });
    await client.raw.put('/b/1').value('2');
    const revision = await follower.caughtUp();
    await client.compact(4n);
    await mirrorHousekeeping(
      client,
      { client: target, leases: follower.leases, revision },
      new AbortController().signal,
    );
    expect((await target.hashKv(0n)).compactRevision).to.equal(4n);
    expect((await target.raw.leaseClient.leaseLeases()).leases).to.be.empty;

    let done = false;
    const noise = until(async () => (await client.raw.put('/c').value('x'), done));
    await finishFollowing(follower, { quietMs: 200 }).finally(() => (done = true));
    await noise;
    await trimToPrefix(target, '/b/');
    await trimToPrefix(target, '/b/');
    expect(await contents({ client: target })).to.deep.equal([await getKey({ client }, '/b/1')]);
  });

  it('compares everything where the changes do not arrive in time', async () => {
    const { client } = await legacy({});
    await client.raw.put('a').value('1');
    const sides = { source: { use: (work) => work(client) }, target: client };
    const verify = () => verifyAt(sides, 2n, { revision: 1n, method: 'hash' });
    expect(await verify()).to.include({ method: 'changes' });
    expect(await overdue(30_000, verify)).to.include({ method: 'hash' });
  });

  it('notices a copy that strayed or fell behind a compaction', async () => {
    const { client, source } = await legacy({});
    const { target, follow } = await copyOf(source);
    await target.raw.put('a').value('wrong');
    await client.raw.put('a').value('right');
    await client.raw.put('b').value('1');
    const earlier = { revision: 1n, method: 'hash' };
    await failure(verifyAt({ source, target }, 2n, earlier), 'conflict', /key "a" has another value/);
    await failure((await follow()).caughtUp(), 'conflict', /stopped matching its source at revision 2/);
    await client.compact(3n);
    await failure((await follow()).caughtUp(), 'conflict', /fell behind/);
  });

  it('does not cut over to a copy in which a lease has ended, though the source is still', async () => {
    const { client, source } = await legacy({});
    const lease = await putLeased(client, '/leased', 900);
    const { target, follow } = await copyOf(source);
    const follower = await follow();
    const verified = await verifyBulk(follower);
    await target.raw.leaseClient.leaseRevoke({ ID: lease });
    await failure(
      finishFollowing(follower, { verified, quietMs: 0 }),
      'conflict',
      /stopped matching its source/,
    );
  });

  it('refuses a source that is unreachable, too large or mixed, and leaves its alarms alone', async () => {
    const [{ client, urls, source }, other] = await Promise.all([legacy({}), legacy({})]);
    await failure(inspectSource({ urls: [`http://${loopbackAddress()}:2379`] }), 'refused', /unreachable/);
    await failure(inspectSource({ urls: ['10.0.0.1:2379'] }), 'usage', /not an etcd URL/);
    await failure(inspectSource({ urls: [...urls, other.url] }), 'refused', /more than one cluster/);
    const target = { tuning: { quotaBytes: 1000, variables: {} }, etcdVersion: '3.5.16' };
    await failure(inspectSource({ urls, target }), 'refused', /quota is 1000 B/);

    const full = { memberId: 1n, type: 'NOSPACE' };
    await client.raiseAlarm(full);
    await failure(freezeSource(source), 'refused', /NOSPACE alarm is already raised/);
    await unfreezeSource(source);
    expect((await inspectSource({ urls })).alarms).to.deep.equal([full]);
    const copy = await copyOf(source);
    await copy.follow();
    expect(await copy.target.alarms()).to.be.empty;
  });

  for (const version of ['3.2.21', '3.3.15', '3.4.23', '3.5.30']) {
    it(`keeps the auth of a ${version}, and notices a change to it`, async () => {
      const { files, tls } = await rootTls(bench.file('tls'));
      const { client, urls } = await legacy({ version, tls: files });
      await failure(inspectSource({ urls }), 'refused', /unreachable.*certificate/s);
      await client.raw.put('before').value('1');
      await addUser(client, 'app');
      await switchAuthOn(client);
      const report = await inspectSource({ urls, tls, target: { ...bench.tools, etcdVersion: '3.5.16' } });
      expect(report).to.include({ auth: true, hidesPasswords: version < '3.4' });
      expect(report.warnings.join()).to.match(/users "app", "root".*common name/);

      const source = new Source({ urls, tls });
      bench.later(() => source.close());
      const { target, follow } = await copyOf(source);
      const follower = await follow();
      await putLeased(client, 'after', 900);
      if (version > '3.3') await freezeSource(source);
      await finishFollowing(follower, { quietMs: 0 });
      expect((await contents({ client: target })).map(({ key }) => String(key))).to.eql(['after', 'before']);
      expect(await authOn(target)).to.eql({ enabled: true, users: ['app', 'root'], roles: ['app'] });
      await verifyAuth(client, target);

      const mark = await authMarkOf(client);
      if (report.hidesPasswords) await client.raw.auth.userRevokeRole({ name: 'app', role: 'app' });
      else await client.raw.auth.userChangePassword({ name: 'app', password: 'another' });
      await failure(verifyAuth(client, target), 'conflict', /users, roles or auth switch/);
      expect(await authMarkOf(client)).not.to.equal(mark);
    });
  }

  it("tells a client's write from a lease that runs out", async () => {
    const { client } = await legacy({});
    await putMany(client, ['/a/plain']);
    await putLeased(client, '/a/lasting', 900);
    await putLeased(client, '/a/brief', 1);
    const firstAfter = async (after, prefix?) =>
      firstClientWrite(client, { after, last: await client.linearizableRevision(), prefix });
    await until(async () => (await client.linearizableRevision()) === 5n);
    expect(await firstAfter(4n)).to.equal(undefined);
    await client.raw.put('/b/other').value('1');
    expect([await firstAfter(4n), await firstAfter(4n, '/a/')]).to.eql([6n, undefined]);
    for (const key of ['/a/lasting', '/a/plain']) await client.raw.delete().key(key);
    expect([await firstAfter(6n), await firstAfter(7n)]).to.eql([7n, 8n]);
    await client.compact(6n);
    expect(await firstAfter(4n, '/c/'), 'unknown history').to.equal(5n);
  });
});
