import { expect } from 'chai';
import { Mesh } from '../../src/api/mesh.js';
import { systemClock } from '../../src/runtime/clock.js';
import { silentLog } from '../../src/runtime/log.js';

/** A peer whose handshake takes a second and a half. */
function slowPeer() {
  const mesh = new Mesh({
    clusterName: 'etcd',
    self: { name: 'etcd-a', host: '127.0.0.1', port: 1 },
    book: { reached() {}, missed() {}, rumoured() {} } as never,
    tls: () => undefined,
    clock: systemClock,
    log: silentLog,
  });
  const channel = {
    endpoint: '127.0.0.2:1',
    state: 'connecting',
    async settled(atMostMs: number) {
      if (atMostMs >= 1500) channel.state = 'connected';
    },
    call: async () => ({ json: '', sightings: [] }),
  };
  mesh.channelTo = () => channel as never;
  return mesh.get('etcd-b');
}

describe('a daemon that is slow to connect to', () => {
  it('is still asked for its record, which may show a later epoch', async () => {
    expect(await slowPeer().fetchRecord(undefined)).to.equal(undefined);
  });

  it('does not hold up other calls', async () => {
    expect(
      await slowPeer()
        .nudge()
        .catch(({ message }) => message),
    ).to.include('cannot connect');
  });
});
