import { isIP } from 'node:net';
import { entriesOf } from '../runtime/durable-file.js';
import type { Discovery, PeerAddress } from './discovery.js';

export function fixedDiscovery(peers: PeerAddress[]): Discovery {
  return { discover: () => Promise.resolve(peers) };
}

/** Files named as IP addresses. They hold no member names, so each peer is called `ip-<address>`, as in kOps. */
export function seedDiscovery(seedsDir: string, port: number): Discovery {
  return {
    async discover() {
      const files = await entriesOf(seedsDir);
      return files
        .filter((file) => isIP(file))
        .map((host) => ({ name: `ip-${host.replace(/[.:]/g, '-')}`, host, port }));
    },
  };
}
