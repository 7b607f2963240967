import { OpenSegment } from '../../src/journal/open-segment.js';
import { putSealed, sealGap } from '../../src/journal/segment.js';
import { encodeMeta, encodeOwn } from '../../src/archive/descriptions.js';
import { backupKey, newBackupName } from '../../src/archive/names.js';
import { systemRandom } from '../../src/runtime/random.js';
import { lineage as first, plant, spec } from '../archive/workbench.js';

/** In planted histories, revision n is written n seconds after this. */
export const START_MS = Date.parse('2026-03-01T10:00:00Z');
export const timeOf = (revision) => START_MS + Number(revision) * 1000;

export function changesOf(from, to) {
  return Array.from({ length: to - from + 1 }, (_, n) => ({
    revision: BigInt(from + n),
    receivedMs: timeOf(from + n),
    events: [{ key: Buffer.from(`k${from + n}`), value: Buffer.from('v'), lease: 0n, ttlSeconds: 0 }],
  }));
}

/** As the writer does it: the times to live are not known until the seal. */
export function sealChanges(lineage, changes) {
  const ttls = new Map(
    changes.flatMap(({ events }) => events.map((event) => [event.lease, event.ttlSeconds])),
  );
  const segment = new OpenSegment(changes[0].revision, { of: async (id) => ttls.get(id) });
  for (const change of changes) {
    segment.add({ ...change, events: change.events.map((event) => ({ ...event, ttlSeconds: 0 })) });
  }
  return segment.seal(lineage);
}

/** Writes a history that no etcd made into the bench's store. */
export function planter(bench, lineage = first) {
  const put = async (sealed) => (await putSealed(bench.store, sealed), sealed);
  return {
    segment: async (from, to) => put(await sealChanges(lineage, changesOf(from, to))),
    gap: (from, to) =>
      put(sealGap(lineage, { first: BigInt(from), last: BigInt(to), timeMs: timeOf(to) }, 'compacted')),
    backup(revision, more = {}) {
      const { takenMs = timeOf(revision) } = more;
      const name = newBackupName(takenMs, systemRandom);
      const sums = { sizeBytes: 4, sha256: '', snapshotBytes: 4, snapshotSha256: '' };
      const known = {
        takenMs,
        etcdVersion: spec.etcdVersion,
        reason: { kind: 'periodic' },
        lineage,
        revision,
      };
      plant(bench.file('store'), {
        [backupKey(name, 'data')]: 'data',
        [backupKey(name, 'meta')]: encodeMeta({ ...known, spec }),
        [backupKey(name, 'sidecar')]: encodeOwn({ ...known, ...sums, revision: BigInt(revision), ...more }),
      });
      return name;
    },
  };
}
