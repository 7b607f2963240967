import { once } from 'node:events';
import { createServer } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { EtcdClient } from '../../src/etcd/client.js';
import { StatusServiceService as STATUS } from '../../src/generated/etcdmanager/v1/status.js';
import { operatorCredentials } from '../../src/pki/operator-credentials.js';
import { ANY_DAEMON_NAME } from '../../src/pki/roles.js';
import { DaemonChannel } from '../../src/api/channel.js';
import { serverCredentials } from '../../src/api/server-credentials.js';
import { RpcServer } from '../../src/api/server.js';
import { scratchPki } from '../pki/scratch-pki.js';

describe('a server that accepts a connection and never speaks', () => {
  const pki = scratchPki();
  const callers = {
    daemon(endpoint, tls) {
      const channel = new DaemonChannel({ endpoint, tls: tls && { ...tls, serverName: 'a' } });
      void channel.settled(1);
      return channel;
    },
    etcd(endpoint, tls) {
      const client = new EtcdClient({ url: `${tls ? 'https' : 'http'}://${endpoint}`, tls });
      client.status().catch(() => {});
      return client;
    },
  };

  for (const [kind, call] of Object.entries(callers)) {
    for (const isSecure of [true, false]) {
      it(`is hung up on when a channel to ${kind} closes, ${isSecure ? 'with' : 'without'} TLS`, async () => {
        const server = createServer().listen(0, '127.0.0.1');
        await once(server, 'listening');
        const tls = isSecure ? await operatorCredentials(pki.dir) : undefined;
        const caller = call(`127.0.0.1:${server.address().port}`, tls);
        const [socket] = await once(server, 'connection');
        try {
          await once(socket, 'data');
          caller.close();
          await once(socket, 'end', { signal: AbortSignal.timeout(30_000) });
        } finally {
          socket.destroy();
          server.close();
        }
      });
    }
  }
});

describe('a server that is slow to answer', () => {
  const pki = scratchPki();

  it('still gets its answer through once the channel has closed', async () => {
    const certificates = await pki.open();
    await certificates.identify({ name: 'etcd-a', address: '127.0.0.1' });
    const credentials = serverCredentials(certificates);
    const server = new RpcServer(credentials);
    server.unary(STATUS.getTime, 'viewer', async () => {
      channel.close();
      await nextTurn();
      return { time: 'late' };
    });
    const port = await promisify(server.grpc.bindAsync).call(server.grpc, '127.0.0.1:0', credentials);
    const tls = { ...(await operatorCredentials(pki.dir)), serverName: ANY_DAEMON_NAME };
    const channel = new DaemonChannel({ endpoint: `127.0.0.1:${port}`, tls });
    const reply = await channel.call(STATUS.getTime, {}, { timeoutMs: 30_000 }).finally(() => server.close());
    expect(reply.time).to.equal('late');
  });
});
