import { createHash, randomBytes } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { expect } from 'chai';
import { EtcdClient } from '../../src/etcd/client.js';
import { needs } from '../parts/needs.js';
import { loopbackAddress, startPlainEtcd } from '../parts/plain-etcd.js';
import { eventually, failureOf, writeCertificates } from './examples.js';

describe('EtcdClient', () => {
  for (const version of ['3.3.15', '3.4.23', '3.5.30']) {
    describe(`on ${version}`, () => {
      needs(`etcd ${version}`);
      let etcd;
      let client;
      before(async () => ({ client } = etcd = await startPlainEtcd({ version })));
      after(() => etcd?.stop());

      it('reports status, members, keys and the cluster version', async () => {
        await client.raw.put('a').value('1');
        const status = await client.status();
        expect(status).to.deep.include({ version, revision: 2n, leaderId: status.memberId, alarms: [] });
        expect(status.appliedIndex > 0n && status.dbInUseBytes > 0).to.equal(true);
        expect(await client.members()).to.deep.equal([
          { id: status.memberId, name: 'plain-0', peerUrls: [etcd.members[0].peerUrl], isLearner: false },
        ]);
        expect([await client.linearizableRevision(), await client.countKeys()]).to.deep.equal([2n, 1]);
        await eventually(async () =>
          expect(await client.clusterVersion()).to.equal(`${version.slice(0, 3)}.0`),
        );
      });

      it('raises and disarms an alarm under an id past 2^53', async () => {
        const alarm = { memberId: 2n ** 64n - 3n, type: 'NOSPACE' };
        await client.raiseAlarm(alarm);
        expect(await client.alarms()).to.deep.equal([alarm]);
        expect((await client.status()).alarms).to.deep.equal(version === '3.3.15' ? [] : [alarm]);
        await client.disarm(alarm);
        expect(await client.alarms()).to.deep.equal([]);
      });

      it('hashes, compacts and defragments', async () => {
        const first = BigInt((await client.raw.put('b').value('1')).header.revision);
        const before = await client.hashKv(0n);
        await client.raw.put('b').value('2');
        expect(await client.hashKv(first)).to.deep.equal(before);
        expect((await client.hashKv(0n)).hash).to.not.equal(before.hash);
        await client.compact(first);
        await client.defragment();
        expect(await client.hashKv(0n)).to.include({ compactRevision: first, revision: first + 1n });
        const error = await failureOf(client.compact(first + 100n));
        expect(error.code).to.equal('refused');
        expect(error.message).to.include('required revision is a future revision');
      });

      it('streams a snapshot to the end of its checksum', async () => {
        const bytes = await buffer(client.snapshot());
        expect(createHash('sha256').update(bytes.subarray(0, -32)).digest()).to.deep.equal(
          bytes.subarray(-32),
        );
      });

      it('takes a repeated membership change as done', async () => {
        const { memberId } = await client.status();
        await eventually(() => client.updateMember(memberId, [etcd.members[0].peerUrl]));
        await eventually(() => client.removeMember(12345n));
        const joiner = etcd.newMember();
        const request = { peerUrls: [joiner.peerUrl], learner: true };
        const added = await eventually(() => client.addMember(request));
        expect(added.isLearner).to.equal(version !== '3.3.15');
        expect(await eventually(() => client.addMember(request))).to.deep.equal(added);
        if (!added.isLearner) return;
        await eventually(async () =>
          expect((await failureOf(client.updateMember(memberId, request.peerUrls))).code).to.equal('refused'),
        );
        await eventually(() => client.promoteMember(memberId));
        await eventually(() => client.removeMember(added.id));
        await eventually(() => client.removeMember(added.id));
        expect(await client.members()).to.have.length(1);
      });
    });
  }

  describe('while a cluster grows and shrinks', () => {
    needs('etcd 3.5.30');

    it('promotes a learner, moves the leadership and sees quorum go', async () => {
      const etcd = await startPlainEtcd({ version: '3.5.30' });
      try {
        const { client } = etcd;
        await eventually(() => client.downgrade('validate', '3.4.0'));
        const joiner = etcd.newMember();
        const { id } = await eventually(() =>
          client.addMember({ peerUrls: [joiner.peerUrl], learner: true }),
        );
        await eventually(async () => {
          const { code, message } = await failureOf(client.promoteMember(id));
          expect(`${code}: ${message}`).to.match(/^unavailable: .*in sync with leader/);
        });
        joiner.start(etcd.members);
        await eventually(() => client.promoteMember(id));
        // With so short an election timeout, any stall may move the leadership too.
        await eventually(async () => {
          const { memberId, leaderId } = await client.status();
          if (leaderId === id) await joiner.client.moveLeader(memberId);
          await client.moveLeader(id);
          expect((await joiner.client.status()).leaderId).to.equal(id);
        });
        await joiner.kill();
        const error = await failureOf(client.linearizableRevision({ timeoutMs: 100 }));
        expect(error.code).to.equal('unavailable');
        expect((await client.status()).version).to.equal('3.5.30');
      } finally {
        await etcd.stop();
      }
    });
  });

  describe('when etcd misbehaves', () => {
    let etcd;
    let member;
    before(async () => {
      etcd = await startPlainEtcd();
      [member] = etcd.members;
      for (let key = 0; key < 12; key++) await etcd.client.raw.put(`${key}`).value(randomBytes(1_000_000));
    });
    afterEach(() => member.process.kill('SIGCONT'));
    after(() => etcd.stop());

    it('reads an answer above 4 MiB', async () => {
      expect(Object.keys(await etcd.client.raw.getAll().buffers())).to.have.length(12);
    });

    it('ends a call at its deadline or its signal', async () => {
      member.process.kill('SIGSTOP');
      await eventually(async () => {
        const error = await failureOf(etcd.client.status({ timeoutMs: 50 }));
        expect(error).to.include({
          code: 'unavailable',
          message: `etcd at ${etcd.url}: no answer within 50ms`,
        });
      });
      const signal = AbortSignal.timeout(20);
      expect((await failureOf(etcd.client.defragment({ signal }))).code).to.equal('unavailable');
      expect((await failureOf(etcd.client.clusterVersion({ timeoutMs: 20 }))).code).to.equal('unavailable');
    });

    it('fails a snapshot that stalls, but not one that is read slowly', async () => {
      let chunks = 0;
      const read = async () => {
        for await (const chunk of etcd.client.snapshot({ stallMs: 1000 })) {
          expect(chunk).to.be.instanceOf(Buffer);
          if (++chunks === 1) await delay(1100);
          if (chunks === 2) member.process.kill('SIGSTOP');
        }
      };
      // A busy etcd may take a second to send anything, which is a stall too.
      await eventually(async () => {
        chunks = 0;
        member.process.kill('SIGCONT');
        expect((await failureOf(read())).message).to.include('stalled for 1s');
        expect(chunks).to.be.above(1);
      });
    });

    it('fails a snapshot that is cut short, and reconnects once etcd is back', async () => {
      const read = async () => {
        for await (const chunk of etcd.client.snapshot()) if (chunk.length > 0) await member.kill();
      };
      expect((await failureOf(read())).code).to.equal('unavailable');
      await eventually(async () =>
        expect((await failureOf(etcd.client.status())).message).to.match(/ECONNREFUSED \S+$/),
      );
      member.start();
      await member.untilServing();
    });
  });

  describe('over TLS', () => {
    let directory;
    let etcd;
    let tls;
    const clients = [];
    const connect = (options) => clients[clients.push(new EtcdClient({ url: etcd.url, tls: options })) - 1];
    before(async () => {
      directory = await mkdtemp(path.join(tmpdir(), 'client-'));
      const made = await writeCertificates(directory, ['127.0.0.1', 'etcd.test']);
      ({ tls } = made);
      etcd = await startPlainEtcd({ tls: made.files });
    });
    after(async () => {
      for (const client of clients) client.close();
      await etcd.stop();
      await rm(directory, { recursive: true });
    });

    it('accepts the expected name or address, and goes through no proxy', async () => {
      const saved = { ...process.env };
      process.env.grpc_proxy = `http://${loopbackAddress()}:1`;
      process.env.no_grpc_proxy = 'other.test';
      try {
        for (const serverName of ['etcd.test', '127.0.0.1']) {
          const client = connect({ ...tls, serverName });
          expect(await client.linearizableRevision()).to.equal(1n);
          expect(await client.clusterVersion()).to.match(/^3\.|not_decided/);
        }
      } finally {
        for (const name of ['grpc_proxy', 'no_grpc_proxy']) delete process.env[name];
        Object.assign(process.env, saved);
      }
    });

    it("refuses a certificate that does not name the URL's address", async () => {
      const client = connect(tls);
      expect((await failureOf(client.status())).message).to.include('does not match');
      expect((await failureOf(client.clusterVersion())).message).to.include('does not match');
    });
  });

  it('refuses what is not a URL', () => {
    expect(() => new EtcdClient({ url: 'localhost:2379' })).to.throw('"localhost:2379" is not an etcd URL');
  });
});
