import { valueOf } from '../known.js';
import { reportsOf, type Observation } from '../observation.js';
import { listOf, namesOf } from '../phrases.js';
import { isMajority } from '../quorum.js';
import { isAhead, voterNames, type ClusterRecord } from '../record.js';
import { diskIdOf, tokenOf, type Report } from '../report.js';
import type { Cluster } from '../roster.js';
import { act, pass, wait, type Verdict } from '../verdict.js';
import { isHandedBack } from './handover.js';

/** The record arbitrates between leaders, so without the store nothing may change. */
export function awaitStore({ store }: Observation): Verdict {
  for (const answer of [store.record, store.marker, store.paused]) {
    if (answer.is !== 'unknown') continue;
    return wait(
      `the store ${store.url} is unreachable or unreadable: ${answer.reason}`,
      'mend the store or the access to it; members go on serving, and only changes are held',
    );
  }
  return pass;
}

/** A mistyped prefix must never let one cluster's leader overwrite another's record. */
export function refuseForeignRecord(cluster: Observation): Verdict {
  const stored = valueOf(cluster.store.record)?.record;
  if (!stored) return pass;
  const isOurs =
    stored.clusterName === cluster.clusterName && stored.clusterUid === cluster.record?.clusterUid;
  const holders = reportsOf(cluster).filter(
    ({ name, disk }) => disk.holds === 'member' && voterNames(stored).includes(name),
  );
  const isRecorded = (report: Report): boolean =>
    hasSeat(stored, report) || [stored.token, ...stored.retiredTokens].includes(tokenOf(report.disk) ?? '');
  if (isOurs && (holders.length === 0 || holders.some(isRecorded))) return pass;
  return wait(
    `the store ${cluster.store.url} holds the record of another cluster (${stored.clusterName}, id ${stored.clusterUid})`,
    'correct --backup-store or --cluster-name; each cluster needs a prefix of its own',
    ...(isOurs
      ? [
          `or, if the data on ${listOf(holders)} is from before a restore onto new disks, stop etcd-manager there`,
        ]
      : []),
    ...(isHandedBack(cluster)
      ? ['or, if another manager rebuilt this cluster on new volumes, delete the record from the store']
      : []),
  );
}

/** Every version that was acted on is on a majority of the voters, so the highest among a majority has them all. */
export function rewriteRecord(cluster: Cluster): Verdict {
  const stored = valueOf(cluster.store.record)?.record;
  if (stored && !isAhead(cluster.record, stored)) return pass;
  const fault = stored ? 'has an outdated record' : 'has lost the record';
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
  return act({}, `writing the record again from the members' copies: the store ${fault}`);
}

/** A replaced disk has forgotten the versions that its predecessor vouched for. */
function hasSeat(record: ClusterRecord, { name, disk }: Report): boolean {
  return record.voters.some((voter) => voter.name === name && voter.diskId === diskIdOf(disk));
}

/** Once its term is in the record, every earlier leader's next write fails. */
export function claimTerm({ record, leader }: Cluster): Verdict {
  if (!leader || (record.term === leader.term && record.leader === leader.name)) return pass;
  return act({}, `${leader.name} leads in term ${leader.term}`);
}

/** Without the marker, kOps' etcd-manager would discard every member's data. */
export function keepMarker({ store, record }: Cluster): Verdict {
  if (store.marker.is !== 'no') return pass;
  return act(
    { store: [{ kind: 'write-marker' }], quiet: record.operation?.kind === 'form' },
    'writing control/etcd-cluster-created, which is missing from the store',
  );
}

export function noteSpec({ spec, record }: Cluster): Verdict {
  if (spec.memberCount === record.spec.memberCount && spec.etcdVersion === record.spec.etcdVersion)
    return pass;
  return act({ record: { spec } }, `the spec now asks for ${spec.memberCount} × etcd ${spec.etcdVersion}`);
}

export function honourPause({ store, record }: Cluster): Verdict {
  const paused = store.paused.is === 'yes';
  if (paused !== record.paused)
    return act({ record: { paused } }, `an operator ${paused ? 'paused' : 'resumed'} automatic repair`);
  return paused
    ? wait('automatic repair is paused', 'run `etcd-manager-ctl resume` when the manual work is done')
    : pass;
}
