import fc from 'fast-check';

const key = fc.nat(30).map((n) => Buffer.from(`/${'ab'[n % 2]}/${n}`));
const value = fc.uint8Array({ maxLength: 40 }).map(Buffer.from);
const step = fc.oneof(
  { weight: 10, arbitrary: fc.record({ kind: fc.constant('put'), key, value }) },
  { weight: 3, arbitrary: fc.record({ kind: fc.constant('delete'), key }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant('blink'), key, value }) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('range'), key, end: key }) },
  {
    weight: 3,
    arbitrary: fc.record({
      kind: fc.constant('txn'),
      keys: fc.uniqueArray(key, { selector: String }),
      value,
    }),
  },
  {
    weight: 3,
    arbitrary: fc.record({ kind: fc.constant('lease'), key, value, ttl: fc.constantFrom(1, 2, 600) }),
  },
  { weight: 1, arbitrary: fc.record({ kind: fc.constantFrom('revoke', 'compact') }) },
);

/** Random puts, transactions, range deletes, leases and compactions. `compact` is the caller's to carry out. */
export async function runWorkload(client, { seed, steps, compact = async () => {} }) {
  const { kv, leaseClient } = client.raw;
  const leases = [];
  for (const { kind, key, value, end, keys, ttl } of fc.sample(step, { seed, numRuns: steps })) {
    if (kind === 'put' || kind === 'blink') await kv.put({ key, value });
    if (kind === 'delete' || kind === 'blink') await kv.deleteRange({ key });
    if (kind === 'range') await kv.deleteRange({ key, range_end: end });
    if (kind === 'compact') await compact();
    if (kind === 'txn') {
      const success = keys.map((key, n) =>
        n % 3 ? { request_put: { key, value } } : { request_delete_range: { key } },
      );
      await kv.txn({ success });
    }
    if (kind === 'lease') {
      const { ID } = await leaseClient.leaseGrant({ TTL: ttl });
      if (ttl === 600) leases.push(ID);
      await kv.put({ key, value, lease: ID }).catch((error) => {
        // On a slow machine the shortest can end first.
        if (!/lease not found/.test(error.message)) throw error;
      });
    }
    if (kind === 'revoke' && leases.length > 0) await leaseClient.leaseRevoke({ ID: leases.shift() });
  }
}

export async function putLeased(client, key, ttl) {
  const { ID } = await client.raw.leaseClient.leaseGrant({ TTL: ttl });
  await client.raw.kv.put({ key: Buffer.from(key), value: Buffer.from('leased'), lease: ID });
  return ID;
}
