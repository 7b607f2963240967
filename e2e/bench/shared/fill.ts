import { randomBytes, randomInt } from 'node:crypto';
import type { EtcdClient } from '../../../src/etcd/client.js';

const VALUE_BYTES = 8000;
const KEYS_PER_TXN = 128;

/** Text from a small vocabulary, which gzip shrinks about as much as it does Kubernetes' objects. */
const WORDS = Array.from({ length: 400 }, () => randomBytes(randomInt(3, 9)).toString('hex'));
const TEXT = Buffer.from(Array.from({ length: 1e6 }, () => WORDS[randomInt(WORDS.length)]).join(' '));

export async function fill(client: EtcdClient, sizeBytes: number) {
  let serial = 0;
  const put = () => {
    const at = randomInt(TEXT.length - VALUE_BYTES);
    const key = Buffer.from(`/registry/pods/default/pod-${serial++}`);
    return { request_put: { key, value: TEXT.subarray(at, at + VALUE_BYTES) } };
  };
  const write = () => client.raw.kv.txn({ success: Array.from({ length: KEYS_PER_TXN }, put) });
  while ((await client.status()).dbSizeBytes < sizeBytes) await Promise.all([write(), write(), write()]);
}
