import { explain, hasCode, ignoring, ManagerError, messageOf } from '../runtime/errors.js';
import type { StoreCall } from '../store/object-store.js';
import type { Archive } from './archive.js';
import { backupsNewestFirst, newestBackup, wrongDataByMark, wrongDataOf, type Backup } from './catalog.js';
import { encodeSigned, type DrillResult } from './descriptions.js';
import { signingKeyOf } from './encryption/trust.js';
import { backupKey } from './names.js';
import { checkEveryPage } from '../snapshot/snapshot-changes.js';

/** Safety rule 14: such a backup would pass every drill, so none may count. It is no fault of the drill. */
export class WrongData extends ManagerError {
  constructor(name: string, why: string) {
    super('damaged', `backup ${name} holds wrong data: ${why}`, {
      hint: 'choose another; `etcd-manager-ctl backup list` shows the good ones',
    });
  }
}

/**
 * Stores what was found out about a backup. Returns why that failed, if it did: it must not hide the result itself.
 * A mark of wrong data stays, and a pass then fails with `WrongData`.
 */
export async function recordVerdict(
  store: Archive,
  name: string,
  result: DrillResult,
  call: StoreCall,
): Promise<string | undefined> {
  try {
    const [key, failedKey] = [
      backupKey(name, result.passed ? 'passed' : 'failed'),
      backupKey(name, 'failed'),
    ];
    const mark = await store.get(failedKey, call);
    // A garbled mark says no more than that something was wrong.
    const wrong =
      mark && (await wrongDataByMark(store, { name, mark: mark.body }, call).catch(ignoring('damaged')));
    if (wrong && result.passed) throw new WrongData(name, wrong);
    if (wrong) return undefined;
    // It must not take the place of a verdict on every copy.
    if (!result.passed && result.isCopyOnly && mark) return undefined;
    await store.put(key, encodeSigned(result, key, signingKeyOf(store)), call);
    if (!result.passed || !mark) return undefined;
    return (await store.delete([failedKey], call))[0]?.reason;
  } catch (error) {
    if (error instanceof WrongData) throw error;
    return explain(error);
  }
}

export function holdsWrongData({ drill }: Backup): boolean {
  return wrongDataOf(drill) !== undefined;
}

/** The backup itself is at fault, so an earlier one may do in its place. */
export class DamagedBackup extends ManagerError {}

export interface Suspect extends StoreCall {
  store: Archive;
  name: string;
}

/** Safety rule 14: whatever finds a backup damaged marks it, so that nothing picks it again. Returns the error to throw. */
export async function condemn(
  { store, name, signal }: Suspect,
  message: string,
  cause: unknown,
  { isCopyOnly }: { isCopyOnly?: true } = {},
): Promise<ManagerError> {
  const verdict = { passed: false, atMs: Date.now(), error: message, isCopyOnly } as const;
  await recordVerdict(store, name, verdict, { signal });
  const { mirror } = store;
  if (mirror && !isCopyOnly && !(await store.get(backupKey(name, 'meta'), { signal }).catch(() => true)))
    await recordVerdict(mirror, name, verdict, { signal });
  const hint = await newestBackup(store, (other) => other.name !== name, { signal }).then(
    (good) => (good ? `the newest good backup is ${good.name}` : 'the store holds no other good backup'),
    () => '`etcd-manager-ctl backup list` shows the other backups',
  );
  return new DamagedBackup('damaged', message, { hint, cause });
}

/**
 * Runs work that hands a backup's snapshot to etcd. A checksum shows only that the bytes are those that etcd sent,
 * and etcd's failure may be the host's fault. So after a failure the pages themselves decide whom to blame.
 */
export async function blamingBackup<T>(
  backup: Suspect & { file: string },
  work: () => Promise<T>,
): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (backup.signal?.aborted || !hasCode(error, 'failed', 'damaged')) throw error;
    const damage: unknown = await checkEveryPage(backup.file).catch((found: unknown) => found);
    if (!hasCode(damage, 'damaged')) throw error;
    throw await condemn(backup, `backup ${backup.name} is damaged: ${messageOf(damage)}`, error);
  }
}

/** Marks what those members backed up after they were last seen to agree with the rest. Returns the backups' names. */
export async function condemnBackupsOf(
  store: Archive,
  { members, sinceMs, token }: { members: string[]; sinceMs: number; token: string },
  { signal }: StoreCall,
): Promise<string[]> {
  const marked: string[] = [];
  for await (const backup of backupsNewestFirst(store, { signal, onUnreadable() {} })) {
    const { member = '', lineage } = backup.sidecar ?? {};
    if (backup.takenMs < sinceMs) break;
    if (!members.includes(member) || lineage?.token !== token || holdsWrongData(backup)) continue;
    const error = `it was taken from ${member}, whose data then turned out to differ from the majority's`;
    const failure = await recordVerdict(
      store,
      backup.name,
      { passed: false, atMs: Date.now(), error, isWrongData: true },
      { signal },
    );
    if (failure)
      throw new ManagerError('unavailable', `backup ${backup.name} could not be marked: ${failure}`);
    marked.push(backup.name);
  }
  return marked;
}
