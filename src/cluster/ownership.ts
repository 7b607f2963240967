// Whose store is it? Hosts that were set up like the cluster's own have its names, its store and perhaps its CAs.
// So these rules go by disk ids, addresses and proof of a quorum.

import { formatDuration } from '../runtime/duration.js';
import { ManagerError, refused } from '../runtime/errors.js';
import { placeOfRecord, reportOf, reportsOf, type Observation } from './observation.js';
import { listOf } from './phrases.js';
import { quorumOf } from './quorum.js';
import { type ClusterRecord } from './record.js';
import { diskIdOf, tokenOf, type Report } from './report.js';
import { isCommitted, restoreIn } from './operations/restore/state.js';
import { rosterOf, type Cluster } from './roster.js';
import { pass, wait, type Verdict } from './verdict.js';

/** A quorum writes its heartbeat this often. If the writer stops, another member has taken over within two beats. */
export const BEAT_MS = 5000;
/** A heartbeat that has not changed for this long means that no quorum reaches the store. */
export const SILENCE_MS = 2 * BEAT_MS + 2000;

/** The cause of a refusal that only says that it is too early to tell. */
export const STILL_WATCHING = Symbol('still watching');

/** Whether the daemon has the disk and the address that the record last noted. Earlier releases noted no addresses. */
export function isRecordedHost(
  { hosts, voters }: ClusterRecord,
  { name, diskId, endpoint }: { name: string; diskId: string | undefined; endpoint: string },
): boolean {
  return (hosts ?? voters).some(
    (host) =>
      host.name === name && host.diskId === diskId && (!('endpoint' in host) || host.endpoint === endpoint),
  );
}

function isAtHome(cluster: Observation, record: ClusterRecord): boolean {
  return reportsOf(cluster).some(({ name, disk, host: { endpoint } }) =>
    isRecordedHost(record, { name, diskId: diskIdOf(disk), endpoint }),
  );
}

/** Whether anything but the store links the hosts that answer to the record. */
export function knowsAnyHost(cluster: Observation, record: ClusterRecord): boolean {
  const tokens = [record.token, ...record.retiredTokens];
  return (
    isAtHome(cluster, record) ||
    reportsOf(cluster).some(
      (report) =>
        hasSeat(record, report) ||
        report.record?.clusterUid === record.clusterUid ||
        tokens.includes(tokenOf(report.disk) ?? ''),
    )
  );
}

/** A replaced disk has forgotten the versions that its predecessor vouched for. */
export function hasSeat(record: ClusterRecord, { name, disk }: Report): boolean {
  return record.voters.some((voter) => voter.name === name && voter.diskId === diskIdOf(disk));
}

/** Whether the cluster could have a quorum among hosts that this observation does not show. */
export function mayServeElsewhere(cluster: Observation): boolean {
  const { record } = cluster;
  if (!record) return !reportsOf(cluster).some(({ disk }) => disk.holds === 'member');
  if (!isAtHome(cluster, record)) return true;
  if (rosterOf(cluster, record.token)) return false;
  const restore = restoreIn(record);
  const voters = restore && !isCommitted(restore) ? restore.oldVoters : record.voters;
  const unseen = voters.filter(({ name, diskId }) => {
    const report = reportOf(cluster, name);
    const endpoint = record.hosts?.find((host) => host.name === name)?.endpoint;
    return !report || (diskIdOf(report.disk) !== diskId && report.host.endpoint !== endpoint);
  });
  return unseen.length >= quorumOf(voters.length);
}

/** Passes unless the cluster serves, or may serve, on hosts that are out of sight. */
export function awaitOtherHosts(cluster: Observation): Verdict {
  const { life, record, store } = cluster;
  if (life.is === 'no' || !mayServeElsewhere(cluster)) return pass;
  const silent = (record?.hosts ?? []).filter(
    ({ endpoint }) => !reportsOf(cluster).some(({ host }) => host.endpoint === endpoint),
  );
  const where = silent.length > 0 ? `, on ${listOf(silent.map(({ endpoint }) => endpoint))}` : '';
  const [url, option] = store.mirror?.standsIn
    ? [store.mirror.url, '--mirror-store']
    : [store.url, '--backup-store'];
  if (life.is === 'unknown')
    return wait(
      `watching for ${formatDuration(SILENCE_MS)} whether the cluster of ${url} is still running${where}`,
    );
  return wait(
    `${placeOfRecord(store)} belongs to a living cluster${where}, so these hosts write nothing to it`,
    `to make another cluster here, give these daemons a ${option} of their own`,
    `to clone that cluster, do that and then run \`etcd-manager-ctl restore latest --from-store ${url}\``,
    'to join that cluster, correct --peers and the network, so that these daemons reach its hosts',
    'to replace that cluster, stop it first',
  );
}

/** The same for an operator's request. */
export function requireNoOtherHosts(cluster: Observation, askedMs: number): void {
  requireSilence(cluster, awaitOtherHosts(cluster), askedMs);
}

/** Hosts in a dispute write no heartbeat, so one that changes is that of the cluster which has the store now. */
export function requireAbandonedStore(cluster: Observation, askedMs: number): void {
  const { life, store } = cluster;
  // If the other record was deleted before every member had read it, those that never did still write the heartbeat.
  const isOwnBeat =
    store.record.is === 'no' &&
    reportsOf(cluster).some(({ probe, overtakenBy }) => probe.serving && !overtakenBy);
  if (life.is === 'no' || isOwnBeat) return;
  const verdict = wait(
    life.is === 'yes'
      ? `the store ${store.url} belongs to a living cluster, whose backups would stop`
      : `watching for ${formatDuration(SILENCE_MS)} whether another cluster still uses ${store.url}`,
    'give one of the two clusters a --backup-store of its own',
    'or, to replace the other cluster, stop it first',
  );
  requireSilence(cluster, verdict, askedMs);
}

/** Only a proof of life from after the request refuses it: the hosts may just have died. */
function requireSilence(cluster: Observation, verdict: Verdict, askedMs: number): void {
  if (verdict.kind !== 'wait') return;
  if (cluster.life.is === 'yes' && cluster.life.value.provenMs >= askedMs)
    throw refused(verdict.reason, verdict.advice.join('; '));
  throw new ManagerError('unavailable', verdict.reason, { hint: 'ask again', cause: STILL_WATCHING });
}

/** Hosts that have all moved go on once the old addresses are silent. Strangers go on only when they are asked to. */
export function awaitOwnHosts(cluster: Cluster): Verdict {
  return isAtHome(cluster, cluster.record) ? pass : awaitOtherHosts(cluster);
}
