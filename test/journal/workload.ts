import fc from 'fast-check';

const LONG_TTL = 600;

const key = fc.nat(30).map((n) => Buffer.from(`/${'ab'[n % 2]}/${n}`));
const keys = fc.uniqueArray(key, { selector: String });
const value = fc.uint8Array({ maxLength: 40 }).map(Buffer.from);
const step = fc.oneof(
  { weight: 10, arbitrary: fc.record({ kind: fc.constant('put'), key, value }) },
  { weight: 3, arbitrary: fc.record({ kind: fc.constant('delete'), key }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant('blink'), key, value }) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('range'), key, end: key }) },
  { weight: 3, arbitrary: fc.record({ kind: fc.constant('txn'), keys, value }) },
  {
    weight: 3,
    arbitrary: fc.record({ kind: fc.constant('lease'), keys, value, ttl: fc.constantFrom(1, 1, LONG_TTL) }),
  },
  { weight: 1, arbitrary: fc.record({ kind: fc.constantFrom('revoke', 'compact') }) },
);

/**
 * Random puts, transactions, range deletes, leases and compactions. `compact` is the caller's to carry out.
 * Gives the revisions that its own calls ended at, and its leases that are left to expire.
 */
export async function runWorkload(client, { seed, steps, compact = async () => {} }) {
  const { kv, leaseClient } = client.raw;
  const [lasting, expiring, revisions] = [[], [], []];
  const note = ({ header }) => revisions.push(BigInt(header.revision));
  for (const { kind, key, value, end, keys, ttl } of fc.sample(step, { seed, numRuns: steps })) {
    if (kind === 'put' || kind === 'blink') note(await kv.put({ key, value }));
    if (kind === 'delete' || kind === 'blink') note(await kv.deleteRange({ key }));
    if (kind === 'range') note(await kv.deleteRange({ key, range_end: end }));
    if (kind === 'compact') await compact();
    if (kind === 'txn') {
      const success = keys.map((key, n) =>
        n % 3 ? { request_put: { key, value } } : { request_delete_range: { key } },
      );
      note(await kv.txn({ success }));
    }
    if (kind === 'lease') {
      const { ID } = await leaseClient.leaseGrant({ TTL: ttl });
      (ttl === LONG_TTL ? lasting : expiring).push(ID);
      const success = keys.map((key) => ({ request_put: { key, value, lease: ID } }));
      await kv.txn({ success }).then(note, (error) => {
        // On a slow machine it can end first.
        if (!/lease not found/.test(error.message)) throw error;
      });
    }
    if (kind === 'revoke' && lasting.length > 0) note(await leaseClient.leaseRevoke({ ID: lasting.shift() }));
  }
  return { revisions, expiring };
}

export async function putLeased(client, key, ttl) {
  const { ID } = await client.raw.leaseClient.leaseGrant({ TTL: ttl });
  await client.raw.kv.put({ key: Buffer.from(key), value: Buffer.from('leased'), lease: ID });
  return ID;
}
