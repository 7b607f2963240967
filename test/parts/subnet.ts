import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { networkInterfaces } from 'node:os';

const RANGES = {
  // Set aside for benchmarks, so it shadows no real network.
  routed: () => `198.${randomInt(18, 20)}`,
  loopback: () => `127.${randomInt(1, 255)}`,
};

/** The first three parts of a /24 that no other test has. An abstract socket holds it until this process ends. */
export async function claimSubnet(range: keyof typeof RANGES = 'routed'): Promise<string> {
  for (;;) {
    const prefix = `${RANGES[range]()}.${randomInt(256)}`;
    // The kernel takes a moment to remove the interface of a test that has ended.
    const inUse = Object.values(networkInterfaces()).flat();
    if (inUse.some(({ address }) => address.startsWith(`${prefix}.`))) continue;
    try {
      await once(createServer().unref().listen(`\0etcd-manager-test-subnet-${prefix}`), 'listening');
      return prefix;
    } catch (error) {
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}
