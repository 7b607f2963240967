import { archiveOf } from '../archive.js';
import { valueOf } from '../known.js';
import { reportsOf, type Observation } from '../observation.js';
import { exclusiveIn } from '../operations/entry.js';
import { formationIn } from '../operations/form/state.js';
import { awaitOtherHosts, hasSeat, isRecordedHost } from '../ownership.js';
import { listOf, namesOf } from '../phrases.js';
import { isMajority } from '../quorum.js';
import { isAhead, renumbered, voterNames, type ClusterRecord } from '../record.js';
import { diskIdOf } from '../report.js';
import { holdersOf } from '../operations/restore/old-voters.js';
import type { Cluster } from '../roster.js';
import type { ClusterSpec } from '../spec.js';
import { act, pass, wait, type StoreEffect, type Verdict } from '../verdict.js';

/** The record arbitrates between leaders, so without the store nothing may change. */
export function awaitStore({ store }: Observation): Verdict {
  for (const answer of [store.record, store.marker, store.paused]) {
    if (answer.is !== 'unknown') continue;
    return wait(
      `the store ${store.url} is unreachable or unreadable: ${answer.reason}`,
      'check the store and its credentials; the members go on serving, and only changes wait',
      ...(store.mirror
        ? [`or, if it is gone for good, give every daemon the mirror ${store.mirror.url} as --backup-store`]
        : []),
    );
  }
  return pass;
}

/** Every version that was acted on is on a majority of the voters, so the highest among a majority has them all. */
export function rewriteRecord(cluster: Cluster): Verdict {
  const { record: stored, unsigned } = valueOf(cluster.store.record) ?? {};
  if (stored && !unsigned && !isAhead(cluster.record, stored)) return pass;
  const fault = unsigned
    ? 'has a record that no daemon of this cluster wrote'
    : stored
      ? 'has an outdated record'
      : 'has lost the record';
  const voters = voterNames(cluster.record);
  const reports = reportsOf(cluster);
  const compared = reports.filter((report) => !report.record || !isAhead(report.record, cluster.record));
  const withCopy = compared.filter((report) => report.record && hasSeat(cluster.record, report));
  const silent = voters.filter((name) => !compared.some((report) => report.name === name));
  if (silent.length > 0 && !isMajority(voters, namesOf(withCopy))) {
    return wait(
      `the store ${fault}, and ${listOf(silent)} may hold a newer copy`,
      `start the daemon on ${listOf(silent)}`,
    );
  }
  // Other hosts may be restoring a cluster that is lost, and what is left of it must not stop them.
  const isAtWork = exclusiveIn(cluster.record) !== undefined && awaitOtherHosts(cluster).kind === 'pass';
  if (unsigned && !cluster.roster && !isAtWork) {
    return wait(
      `the store ${fault}, and these hosts cannot write it again without a quorum`,
      'bring the voters back',
      'or run `etcd-manager-ctl recover` or `etcd-manager-ctl restore`, which replace it',
    );
  }
  const mend = { record: { storeLostMs: cluster.nowMs }, store: lostControlFiles(cluster, stored) };
  return act(unsigned ? {} : mend, `writing the record again from the members' copies: the store ${fault}`);
}

/** A store that was emptied or rolled back must not undo a resize, an upgrade or a pause. */
function lostControlFiles({ record, store }: Cluster, stored: ClusterRecord | undefined): StoreEffect[] {
  const spec = valueOf(store.spec);
  const isOldSpec = spec && stored && isSameSpec(spec, stored.spec) && !isSameSpec(spec, record.spec);
  const paused = valueOf(store.paused) ?? false;
  const isOldPause = paused !== record.paused && paused === (stored?.paused ?? false);
  return [
    ...(isOldSpec || store.spec.is === 'no' ? [{ kind: 'write-spec', spec: record.spec } as const] : []),
    ...(isOldPause ? [{ kind: 'write-pause', paused: record.paused } as const] : []),
  ];
}

function isSameSpec(a: ClusterSpec, b: ClusterSpec): boolean {
  return a.memberCount === b.memberCount && a.etcdVersion === b.etcdVersion;
}

/** A daemon writes heartbeats only from an address that the record has, so a move is noted at once. */
export function noteAddresses(cluster: Cluster): Verdict {
  if (!cluster.record.hosts) return pass;
  const moved = holdersOf(cluster, cluster.record.token).filter(
    ({ name, disk, host: { endpoint } }) =>
      !isRecordedHost(cluster.record, { name, diskId: diskIdOf(disk), endpoint }),
  );
  return moved.length > 0 ? act({ quiet: true }, `noting the address of ${listOf(moved)}`) : pass;
}

/** The stored history goes on only where the data is proven to continue it. Otherwise it ends, and another begins. */
export function beginNewHistory(cluster: Cluster): Verdict {
  const { epoch } = cluster.record;
  const fork = archiveOf(cluster)?.backups.fork;
  if (fork?.epoch !== epoch || !cluster.roster) return pass;
  return act(
    {
      record: {
        ...renumbered(cluster.record, epoch + 1),
        forkedFrom: { epoch, atMs: cluster.nowMs, reason: fork.reason },
      },
    },
    `beginning epoch ${epoch + 1}, because ${fork.reason}`,
  );
}

/** Once its term is in the record, every earlier leader's next write fails. */
export function claimTerm({ record, leader }: Cluster): Verdict {
  if (!leader || (record.term === leader.term && record.leader === leader.name)) return pass;
  return act({}, `${leader.name} leads in term ${leader.term}`);
}

/**
 * Without the marker, kOps' etcd-manager would discard every member's data. Its loss also shows a store that was emptied
 * and has only its record back. It is written after the spec, so that a failure is tried again.
 */
export function keepMarker({ store, record }: Cluster): Verdict {
  if (store.marker.is !== 'no') return pass;
  const spec: StoreEffect[] = store.spec.is === 'no' ? [{ kind: 'write-spec', spec: record.spec }] : [];
  return act(
    { store: [...spec, { kind: 'write-marker' }], quiet: formationIn(record) !== undefined },
    'writing control/etcd-cluster-created, which is missing from the store',
  );
}

export function noteSpec({ spec, record }: Cluster): Verdict {
  if (isSameSpec(spec, record.spec)) return pass;
  return act({ record: { spec } }, `the spec now asks for ${spec.memberCount} × etcd ${spec.etcdVersion}`);
}

export function honourPause({ store, record }: Cluster): Verdict {
  if (record.paused && store.paused.is === 'no')
    return act(
      { store: [{ kind: 'write-pause', paused: true }] },
      'writing the pause again: the store lost it',
    );
  const paused = valueOf(store.paused) ?? false;
  if (paused !== record.paused)
    return act({ record: { paused } }, `an operator ${paused ? 'paused' : 'resumed'} automatic repair`);
  return paused
    ? wait('automatic repair is paused', 'run `etcd-manager-ctl resume` when the manual work is done')
    : pass;
}
