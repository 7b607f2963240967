// What to do when the store shows another history than these hosts hold.

import { refused } from '../runtime/errors.js';
import { isHandedBack } from './handed-back.js';
import { valueOf } from './known.js';
import { placeOfRecord, reportsOf, type Observation } from './observation.js';
import { awaitOtherHosts, hasSeat } from './ownership.js';
import { listOf } from './phrases.js';
import { renumbered, voterNames } from './record.js';
import { tokenOf, type Report } from './report.js';
import { holdersOf } from './operations/restore/old-voters.js';
import { pass, wait, type Proposal, type Verdict } from './verdict.js';

const RECLAIM = '`etcd-manager-ctl reclaim-store`';

/** A mistyped prefix must never let one cluster's leader overwrite another's record. */
export function refuseForeignRecord(cluster: Observation): Verdict {
  const { record: stored, unsigned } = valueOf(cluster.store.record) ?? {};
  if (!stored) return pass;
  const isOurs =
    stored.clusterName === cluster.clusterName && stored.clusterUid === cluster.record?.clusterUid;
  // A store that was put back to before a restore onto new disks knows neither those disks nor their data.
  const own = cluster.record;
  const isEnded = own && own.epoch > stored.epoch && own.retiredTokens.includes(stored.token);
  const record = (isOurs && (unsigned || isEnded) && own) || stored;
  const holders = reportsOf(cluster).filter(
    ({ name, disk }) => disk.holds === 'member' && voterNames(record).includes(name),
  );
  const isRecorded = (report: Report): boolean =>
    hasSeat(record, report) || [record.token, ...record.retiredTokens].includes(tokenOf(report.disk) ?? '');
  if (isOurs && (holders.length === 0 || holders.some(isRecorded))) return pass;
  return wait(
    `${placeOfRecord(cluster.store)} holds the record of another cluster (${stored.clusterName}, id ${stored.clusterUid})`,
    'correct --backup-store or --cluster-name; each cluster needs a prefix of its own',
    ...(isOurs
      ? [
          `or, if the data on ${listOf(holders)} is from before a restore onto new disks, stop etcd-manager there`,
        ]
      : cluster.record && stored.clusterName === cluster.clusterName
        ? [`or, if this store is this cluster's and the other is gone, run ${RECLAIM}`]
        : []),
    ...(isHandedBack(cluster)
      ? ['or, if another manager rebuilt this cluster on new volumes, delete the record from the store']
      : []),
  );
}

/** The epoch that the store, or a volume's note of it, shows beyond the one that these hosts hold. */
function laterEpochOf(cluster: Observation): number | undefined {
  const { record } = cluster;
  const stored = valueOf(cluster.store.record)?.record;
  if (stored && record)
    return stored.epoch > record.epoch && stored.token !== record.token ? stored.epoch : undefined;
  return reportsOf(cluster).find(({ overtakenBy }) => overtakenBy)?.overtakenBy;
}

/** Safety rule 8: other hosts have restored this cluster. Which history goes on is for an operator to say. */
export function refuseLaterEpoch(cluster: Observation): Verdict {
  const epoch = laterEpochOf(cluster);
  if (epoch === undefined) return pass;
  return wait(
    `${placeOfRecord(cluster.store)} shows epoch ${epoch}, which was not restored on these hosts, so they write nothing to it`,
    `if the data on these hosts is the right data, stop any other hosts that use the store, and run ${RECLAIM}`,
    `or, if epoch ${epoch} is the right data, stop etcd-manager on these hosts and move the clients to it`,
  );
}

export type StoreOwner = 'this' | 'other' | 'disputed' | 'unknown';

/** For the status. `disputed` means that these hosts have data which the store does not follow. */
export function storeOwnerOf(cluster: Observation): StoreOwner {
  if (cluster.store.record.is === 'unknown') return 'unknown';
  if (refuseForeignRecord(cluster).kind !== 'pass' || laterEpochOf(cluster) !== undefined) return 'disputed';
  if (awaitOtherHosts(cluster).kind === 'pass') return 'this';
  return cluster.life.is === 'yes' ? 'other' : 'unknown';
}

/** Ends a dispute in favour of these hosts. Their epoch passes the store's, so that `latest` means their backups. */
export function proposeReclaim(cluster: Observation): Proposal {
  const { record, store, clusterName } = cluster;
  if (storeOwnerOf(cluster) !== 'disputed')
    return {
      summary: `the store ${store.url} shows no other history, so there is nothing to reclaim`,
      steps: [],
      warnings: [],
    };
  const stored = valueOf(store.record)?.record;
  const hasCopy = reportsOf(cluster).some((report) => report.record?.clusterUid === record?.clusterUid);
  if (!record || !hasCopy || (stored && stored.clusterName !== clusterName)) {
    throw refused(
      `the store ${store.url} was never this cluster's`,
      'correct --backup-store or --cluster-name',
    );
  }
  const epoch = Math.max(record.epoch, stored?.epoch ?? 0, laterEpochOf(cluster) ?? 0) + 1;
  const others = stored?.hosts?.length ? ` (${listOf(stored.hosts.map(({ endpoint }) => endpoint))})` : '';
  return {
    summary: `reclaim the store ${store.url} for the data on ${listOf(holdersOf(cluster, record.token))}`,
    subject: ['reclaim', stored?.clusterUid, stored?.epoch],
    steps: [
      `replace the store's record with this cluster's, as epoch ${epoch}`,
      'start any member that is held stopped',
      'take a backup, and begin a new journal',
    ],
    warnings: [
      `the hosts that wrote the store's record${others} lose the store; if they return, their clients use other data than yours`,
      'their backups stay restorable by name, until retention removes them',
    ],
    action: { record: renumbered(record, epoch) },
    overwritesStore: true,
  };
}
