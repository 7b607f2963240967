import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { networkInterfaces } from 'node:os';

/**
 * The first three parts of a /24 that no other test has, from the range set aside for benchmarks, so
 * that it shadows no real network. An abstract socket holds it until this process ends.
 */
export async function claimSubnet(): Promise<string> {
  for (;;) {
    const prefix = `198.${18 + randomInt(2)}.${randomInt(256)}`;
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
