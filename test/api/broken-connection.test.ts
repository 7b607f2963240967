import { once } from 'node:events';
import http2 from 'node:http2';
import { expect } from 'chai';
import { StatusServiceService } from '../../src/generated/etcdmanager/v1/status.js';
import { DaemonChannel } from '../../src/api/channel.js';

describe('a call to a daemon', () => {
  const ENDINGS = {
    'its host closes the connection': (socket) => socket.destroy(),
    'its host resets the connection': (socket) => socket.resetAndDestroy(),
    'its stream is reset': (_socket, stream) => stream.close(http2.constants.NGHTTP2_INTERNAL_ERROR),
  };

  for (const [how, end] of Object.entries(ENDINGS)) {
    it(`names the daemon, and leaves the outcome open, when ${how}`, async () => {
      const server = http2.createServer();
      let socket;
      server.on('connection', (accepted) => (socket = accepted));
      server.on('stream', (stream) =>
        end(
          socket,
          stream.on('error', () => {}),
        ),
      );
      await once(server.listen(0, '127.0.0.1'), 'listening');
      const channel = new DaemonChannel({ endpoint: `127.0.0.1:${server.address().port}` });
      const error = await channel
        .call(StatusServiceService.getStatus, { local: true }, { timeoutMs: 50_000 })
        .catch((e) => e);
      channel.close();
      server.close();
      expect(error.code).to.equal('unavailable');
      expect(error.message).to.contain(channel.endpoint);
    });
  }
});
