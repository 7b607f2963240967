// Which backup key the cluster writes with. Daemons report the ids of their keys, and the record names the one that writes.
import { refused } from '../runtime/errors.js';
import { PLAIN, type MomentPlan } from './moment-plan.js';
import { reportOf, reportsOf, type Observation } from './observation.js';
import { isCommitted, restoreIn } from './operations/restore/state.js';
import { listOf, timeOf } from './phrases.js';
import { voterNames, type ClusterRecord } from './record.js';
import type { HostFacts, Report } from './report.js';
import type { Cluster } from './roster.js';
import { act, pass, wait, type Verdict } from './verdict.js';

const NEW_KEY_NOTICE_MS = 24 * 3_600_000;
const SAME_KEY = 'give every daemon the same --backup-key';

/** A release without encryption reports none. */
const keysOf = (report: Report | undefined): string[] => report?.host.backupKeys ?? [];

/** Whether that daemon may write the cluster's backups. One that was meant to have a key never writes plain ones. */
export function hasWritingKey(record: ClusterRecord | undefined, host: HostFacts): boolean {
  const current = record?.backupKeys?.current;
  return current ? host.backupKeys?.includes(current) === true : !host.backupKeyProblem;
}

/** A key that one of the daemons names first and that all of them have. One that is silent has none. */
function sharedKey(reports: (Report | undefined)[]): string | undefined {
  return firstKeys(reports).find((id) => reports.every((report) => keysOf(report).includes(id)));
}

function firstKeys(reports: (Report | undefined)[]): string[] {
  return reports.flatMap((report) => keysOf(report).slice(0, 1));
}

/** `etcd-a has 1f…, etcd-b has none`. */
function describeHolders(reports: Report[]): string {
  return reports.map((report) => `${report.name} has ${keysOf(report).join(' and ') || 'none'}`).join(', ');
}

/** A key writes once every voter has it, and stays while any voter names it first. None ever gives way to plain writes. */
export function noteBackupKey(cluster: Cluster): Verdict {
  const { record, nowMs } = cluster;
  const { backupKeys: keys } = record;
  const restore = restoreIn(record);
  // A restore goes on with the hosts that answer, and stores a snapshot before they are the voters.
  const reports =
    restore && !isCommitted(restore)
      ? reportsOf(cluster).filter(({ name }) => voterNames(record).includes(name))
      : voterNames(record).map((name) => reportOf(cluster, name));
  const current = sharedKey(reports);
  if (!current || (keys && firstKeys(reports).includes(keys.current))) return pass;
  const restored = restore?.source.kind === 'stored' ? (restore.source.plan.signers ?? []) : [];
  const earlier = (keys ? [...keys.earlier, keys.current] : restored).filter(
    (id) => id !== current && id !== PLAIN,
  );
  const times = keys ? { sinceMs: keys.sinceMs, changedMs: nowMs } : { sinceMs: nowMs };
  return act(
    { record: { backupKeys: { current, earlier, ...times } } },
    `backups are encrypted with key ${current} from now on${keys ? `, in place of ${keys.current}` : ''}`,
  );
}

/** A key that is missing or wrong on one host must not give a cluster whose backups are plain. */
export function awaitSameKey(founders: Report[]): Verdict {
  const wantsKey = firstKeys(founders).length > 0 || founders.some(({ host }) => host.backupKeyProblem);
  if (!wantsKey || sharedKey(founders)) return pass;
  return wait(`a new cluster needs one backup key on all its hosts; ${describeHolders(founders)}`, SAME_KEY);
}

/** Each member decrypts the data that it stages, and what was encrypted is never stored again in the clear. */
export function requireSameKey(members: Report[], { signers }: MomentPlan): void {
  if (!signers || sharedKey(members)) return;
  throw refused(
    `this data is encrypted, and the hosts that would restore it share no backup key; ${describeHolders(members)}`,
    SAME_KEY,
  );
}

/** Data from the volumes reaches the members as a backup, and a daemon that lacks its key would fail after the seal. */
export function requireWritingKey(record: ClusterRecord | undefined, members: Report[]): void {
  const current = record?.backupKeys?.current;
  const lacking = members.filter((member) => current && !keysOf(member).includes(current));
  if (!current || lacking.length === 0 || (sharedKey(members) && !firstKeys(members).includes(current)))
    return;
  throw refused(
    `the data reaches each member as an encrypted backup, and the backup key ${current} is missing on ${listOf(lacking)}`,
    `${SAME_KEY}; a new one will do if that key is lost`,
  );
}

/** The keys whose backups count as the cluster's. Undefined if it has none. */
export function knownKeys(cluster: Observation): string[] | undefined {
  const keys = cluster.record?.backupKeys;
  const known = [...(keys ? [...keys.earlier, keys.current] : []), ...reportsOf(cluster).flatMap(keysOf)];
  return known.length > 0 ? [...new Set(known)] : undefined;
}

/** Concerns make the cluster degraded; notices only show. */
export function keyWarnings(cluster: Observation): { concerns: string[]; notices: string[] } {
  const { record, nowMs } = cluster;
  const { backupKeys: keys } = record ?? {};
  const names = record ? voterNames(record) : [];
  const voters = reportsOf(cluster).filter(({ name }) => names.includes(name));
  const lacking = (id: string): string[] =>
    names.filter((name) => !keysOf(reportOf(cluster, name)).includes(id));
  const notices = [...new Set(firstKeys(voters))]
    .filter((id) => id !== keys?.current && lacking(id).length > 0)
    .map(
      (id) =>
        `backup key ${id} is not used until every voter has it${keys ? '' : ', so backups are not encrypted'}; it waits for ${listOf(lacking(id))}`,
    );
  for (const { name, host } of reportsOf(cluster))
    if (host.backupKeyProblem) notices.push(`${name}: ${host.backupKeyProblem}`);
  // Whichever daemon has the duty encrypts to its own recipients alone.
  const writers = voters.filter((report) => keys && keysOf(report).includes(keys.current));
  const recipients = writers.flatMap(({ host }) => host.backupRecipients ?? []);
  const short = writers.filter(({ host }) => recipients.some((id) => !host.backupRecipients?.includes(id)));
  if (short.length > 0)
    notices.push(
      `a --backup-recipient that other daemons have is missing on ${listOf(short)}, so that reader cannot open the backups taken there`,
    );
  const { changedMs = -Infinity, earlier = [] } = keys ?? {};
  const replaced = earlier.at(-1) ?? '';
  if (nowMs - changedMs < NEW_KEY_NOTICE_MS && lacking(replaced).length === names.length)
    notices.push(
      `the backup key changed at ${timeOf(changedMs)}, and no voter has the earlier key ${replaced}; backups from before need that key, or one of its recipients'`,
    );
  const without = voters.filter(({ host }) => !hasWritingKey(record, host));
  if (without.length === 0) return { concerns: [], notices };
  const lack = `the backup key ${keys ? `${keys.current} ` : ''}is missing on ${listOf(without)}`;
  return without.length === voters.length
    ? { concerns: [`${lack}, so no backups are taken; give it with --backup-key`], notices }
    : { concerns: [], notices: [`${lack}, which takes no backups until --backup-key gives it`, ...notices] };
}
