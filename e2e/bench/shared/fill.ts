import { randomBytes, randomInt } from 'node:crypto';
import type { EtcdClient } from '../../../src/etcd/client.js';

const VALUE_BYTES = 8000;
const KEYS_PER_TXN = 128;

/** Text from a small vocabulary, which gzip shrinks about as much as it does Kubernetes' objects. */
const WORDS = Array.from({ length: 400 }, () => randomBytes(randomInt(3, 9)).toString('hex'));
const TEXT = Buffer.from(Array.from({ length: 1e6 }, () => WORDS[randomInt(WORDS.length)]).join(' '));

export const textOf = (bytes: number, at = randomInt(TEXT.length - bytes)) => TEXT.subarray(at, at + bytes);

/** Where each key's value begins, so that two clusters of one run get the same data. */
const OFFSETS: number[] = [];

/** Writes keys for as long as more are wanted, and gives their number. */
export async function fillWhile(
  client: EtcdClient,
  wantsMore: (keyCount: number) => boolean | Promise<boolean>,
  valueBytes = VALUE_BYTES,
) {
  let serial = 0;
  const put = () => {
    const at = (OFFSETS[serial] ??= randomInt(TEXT.length - VALUE_BYTES));
    const key = Buffer.from(`/registry/pods/default/pod-${serial++}`);
    return { request_put: { key, value: textOf(valueBytes, at) } };
  };
  const write = () => client.raw.kv.txn({ success: Array.from({ length: KEYS_PER_TXN }, put) });
  while (await wantsMore(serial)) await Promise.all([write(), write(), write()]);
  return serial;
}

export function fill(client: EtcdClient, sizeBytes: number): Promise<number> {
  return fillWhile(client, async () => (await client.status()).dbSizeBytes < sizeBytes);
}
