import { createHash } from 'node:crypto';
import { archiveIn } from '../../src/archive/archive.js';
import { readBackup } from '../../src/archive/fetch.js';
import { storeBackup } from '../../src/archive/store-backup.js';
import { signersOf } from '../../src/archive/encryption/trust.js';
import { readJournal } from '../../src/journal/read.js';
import { resolveMoment } from '../../src/journal/resolve.js';
import { putSealed } from '../../src/journal/segment.js';
import { systemClock } from '../../src/runtime/clock.js';
import { SnapshotCheck } from '../../src/snapshot/snapshot-check.js';
import { changesOf, sealChanges, START_MS, timeOf } from '../journal/planted.js';
import { collect, lineage, spec } from './workbench.js';

/** The record's word on the keys, the first of which writes. */
export const keyState = (current, ...earlier) => ({
  current: current.id,
  earlier: earlier.map(({ id }) => id),
  sinceMs: START_MS,
});

/** A store as one of the cluster's own daemons sees it. */
export function asMember(
  objects,
  keys,
  { recipients = [], state = keys[0] && keyState(keys[0]), ...more } = {},
) {
  const owner = { clusterName: 'etcd', lineage, keys: state, isMember: true, ...more };
  const keyring = { keys, recipients: recipients.map(({ recipient }) => recipient) };
  return archiveIn(objects, { keyring, owner: () => owner, mirror: more.mirror });
}

/** The same as new hosts see it, with no record at all. */
export function asNewHost(objects, keys, mirror?) {
  const owner = () => ({ clusterName: 'etcd', isMember: false });
  return archiveIn(objects, { keyring: { keys, recipients: [] }, owner, mirror });
}

/** It passes for a snapshot while it is stored and fetched, and says which revision it is of. */
export function snapshotAt(revision, text = 'the secret') {
  const database = Buffer.alloc(4 * 4096);
  database.writeUInt16LE(4, 8);
  database.writeUInt32LE(0xed0cdaed, 16);
  database.writeUInt32LE(2, 20);
  database.writeUInt32LE(4096, 24);
  database.writeBigUInt64LE(4n, 56);
  database.write(JSON.stringify({ revision, text }).padEnd(100), 8192);
  return Buffer.concat([database, createHash('sha256').update(database).digest()]);
}

/** Stores a backup and segments through the product's own writers. Revision n is written n seconds after the start. */
export function writerTo(store, history = lineage) {
  return {
    async backup(
      revision,
      { text = undefined, takenMs = timeOf(revision), reason = { kind: 'periodic' } } = {},
    ) {
      async function* body() {
        yield snapshotAt(revision, text);
      }
      const known = { reason, etcdVersion: spec.etcdVersion, lineage: history, revision: BigInt(revision) };
      const clock = { ...systemClock, wallMs: () => takenMs };
      return (await storeBackup({ what: 'it', body: body() }, known, { store, spec, clock })).name;
    },
    async segment(from, to, value = 'v') {
      const changes = changesOf(from, to);
      for (const { events } of changes) events[0].value = Buffer.from(value);
      return putSealed(store, await sealChanges(history, changes));
    },
  };
}

/** Reads all that a restore of the moment would, short of starting etcd. */
export async function restoredFrom(store, moment = { kind: 'latest' }) {
  const plan = await resolveMoment(store, moment);
  const signers = signersOf(plan);
  const bytes = await readBackup({ store, name: plan.base, signers }, (_backup, body, what) =>
    collect(new SnapshotCheck({ what }).pass(body)),
  );
  const base = JSON.parse(Buffer.concat(bytes).toString('utf8', 8192, 8292));
  const range = { first: BigInt(base.revision + 1), last: plan.revision, signers };
  const changes = (await collect(readJournal(store, plan.lineage, range))).flat();
  return { plan, base, changes };
}
