import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { open } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { readBoltFile } from '../bolt-file.js';
import { TRAILER_BYTES } from '../snapshot-check.js';

/**
 * Switches auth off in a checked snapshot, since the daemons are none of its users. This is the one byte that etcd's
 * own AuthDisable clears. Booting the snapshot to ask for that would let its leases run out.
 */
export async function switchAuthOff(file: string): Promise<void> {
  const flagAt = await readBoltFile(file, async (buckets) => {
    for await (const { key, value, valueAt } of buckets('auth'))
      if (key.toString() === 'authEnabled' && value[0] === 1) return valueAt;
    return undefined;
  });
  if (flagAt === undefined) return;
  const handle = await open(file, 'r+');
  try {
    await handle.write(Buffer.of(0), 0, 1, flagAt);
    const trailerAt = (await handle.stat()).size - TRAILER_BYTES;
    const hash = createHash('sha256');
    await pipeline(createReadStream(file, { end: trailerAt - 1 }), hash);
    await handle.write(hash.digest(), 0, TRAILER_BYTES, trailerAt);
  } finally {
    await handle.close();
  }
}
