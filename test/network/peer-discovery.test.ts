import { expect } from 'chai';
import { PeerDiscovery } from '../../src/network/peer-discovery.js';
import { systemClock } from '../../src/runtime/clock.js';
import { silentLog } from '../../src/runtime/log.js';
import { scratchDir } from '../ctl/run-ctl.js';

describe('the discovery of peers', () => {
  const scratch = scratchDir();

  it('names a 65th daemon in the log and in the warnings for the status', async () => {
    const peers = Array.from({ length: 66 }, (_, n) => ({
      name: `etcd-${n}`,
      host: `127.0.0.${n}`,
      port: 1,
    }));
    const logged = [];
    const discovery = new PeerDiscovery({
      options: {
        clusterName: 'etcd',
        dnsSuffix: undefined,
        hostsFile: scratch.path('hosts'),
        discoveryPollMs: 1000,
      },
      self: peers[0],
      discovery: { discover: async () => peers },
      peersFile: scratch.path('peers.json'),
      clock: systemClock,
      log: { ...silentLog, warn: (message) => logged.push(message) },
      onChange() {},
    });
    await discovery.open(new AbortController().signal);
    expect(logged.join()).to.include('ignores etcd-65');
    expect(discovery.warnings()).to.eql(logged);
  });
});
