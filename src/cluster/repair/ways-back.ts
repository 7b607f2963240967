// The commands that bring a cluster back once its quorum is gone: only those that can work, and the least lossy first.
import { archiveOf } from '../archive.js';
import { electorateOf, reportsOf, type Observation } from '../observation.js';
import { hashStateOf } from '../operations/compare/state.js';
import { faultOf, showsLife } from '../operations/restore/old-voters.js';
import { isSalvageable, keepersOf } from '../operations/restore/source.js';
import { setAsideName } from '../operations/restore/state.js';
import { listOf, timeOf } from '../phrases.js';
import { tokenOf, type Report } from '../report.js';

/** For so long, what a failed attempt advises counts for more than what the reports show. */
const FAILURE_STANDS_MS = 3_600_000;

/** The hosts' clocks differ, and the store gets a write after the database does. */
const SAME_AGE_MS = 60_000;

/** Each line follows on from another piece of advice, unless `isFirst`. */
export function waysBack(cluster: Observation, { isFirst = false } = {}): string[] {
  const { record } = cluster;
  const gone = electorateOf(cluster).filter((name) => !showsLife(cluster, name));
  const run = (command: string, purpose: string): string =>
    gone.length > 0
      ? `if ${listOf(gone)} will never return, run \`etcd-manager-ctl ${command} --lost ${gone.join(',')}\` ${purpose}`
      : `run \`etcd-manager-ctl ${command}\` ${purpose}`;
  const hasSource = reportsOf(cluster).some((report) => canRecoverFrom(cluster, report));
  const keepers = record ? keepersOf(cluster, record.token) : [];
  const fresh = keepers.filter((keeper) => !isOutdated(cluster, keeper));
  const fromSetAside = (hosts: Report[], data: string): string[] =>
    record && hosts.length > 0
      ? [
          run(
            `restore ${setAsideName(record.token)}`,
            `to take ${data} that is set aside on ${listOf(hosts)}`,
          ),
        ]
      : [];
  const ways = [
    ...afterFailure(cluster),
    ...(hasSource ? [run('recover', 'to rebuild the cluster from the freshest survivor')] : []),
    ...fromSetAside(fresh, 'the data'),
    run('restore latest', 'to go back to what the store holds'),
    ...fromSetAside(hasSource || fresh.length > 0 ? [] : keepers, 'the older data'),
  ];
  return ways.map((way, at) => (isFirst && at === 0 ? way : `or${way.startsWith('if') ? ',' : ''} ${way}`));
}

/** Where no majority shows whose data is right, a backup from since they last agreed may be wrong too. */
export function beforeDivergence(cluster: Observation): string {
  const agreedMs = cluster.record && hashStateOf(cluster.record).agreedMs;
  const newestMs = archiveOf(cluster)?.backups.newest?.takenMs ?? Infinity;
  return agreedMs && newestMs > agreedMs
    ? `run \`etcd-manager-ctl restore --to-time ${timeOf(agreedMs)}\` to go back to when they last agreed`
    : 'run `etcd-manager-ctl restore latest` to take what the store holds';
}

/** `recover` has to start etcd on the same files, so one that fails for no known reason will not do. */
function canRecoverFrom(cluster: Observation, report: Report): boolean {
  const token = tokenOf(report.disk);
  if (token === undefined || cluster.record?.retiredTokens.includes(token)) return false;
  if (faultOf(cluster, report)) return isSalvageable(cluster, report);
  return !report.process.failures || report.probe.status !== undefined;
}

/** A member that was replaced or dropped set its data aside, and the cluster went on without it. */
function isOutdated(cluster: Observation, { name, disk, host }: Report): boolean {
  const token = cluster.record?.token;
  if (tokenOf(disk) === token || !electorateOf(cluster).includes(name)) return true;
  const { backups, journal } = archiveOf(cluster) ?? {};
  const storedMs = Math.max(backups?.newest?.takenMs ?? 0, journal?.restorable?.to.timeMs ?? 0);
  return !host.setAside?.some((copy) => copy.token === token && copy.atMs + SAME_AGE_MS >= storedMs);
}

function afterFailure({ record, nowMs }: Observation): string[] {
  const last = record?.outcomes.at(-1);
  if (last?.result !== 'failed' || !['recover', 'restore'].includes(last.kind)) return [];
  const isRecent = Math.abs(nowMs - last.finishedMs) < FAILURE_STANDS_MS;
  return last.advice.filter((line) => isRecent && line.startsWith('run `etcd-manager-ctl '));
}
