import { hostname } from 'node:os';
import { systemClock, type Clock } from '../runtime/clock.js';
import { explain, hasCode, ManagerError, messageOf } from '../runtime/errors.js';
import { systemRandom, type Random } from '../runtime/random.js';
import { withoutMirror } from './archive.js';
import { describeBackup, wrongDataOf, type Backup } from './catalog.js';
import { countKeys, keyEntries } from '../snapshot/keys.js';
import type { OpenSnapshot } from '../snapshot/open-snapshot.js';
import { refuseCorruptAlarm } from '../snapshot/stage.js';
import { logDrill, type LoggedDrill } from './drill-log.js';
import { openBackup, type OpenBackupOptions } from './open-backup.js';
import { recordVerdict, WrongData } from './verdicts.js';

/**
 * Runs on the scratch etcd once the backup has passed, and gives the revision that it proved, if any.
 * Its failure fails the drill, and does not blame the backup.
 */
export type ReplayStep = (
  opened: OpenSnapshot & { backup: Backup },
  signal: AbortSignal | undefined,
) => Promise<bigint | undefined>;

export interface DrillOptions extends OpenBackupOptions {
  replay?: ReplayStep | undefined;
  /** Who runs it, for the log of drills. */
  host?: string | undefined;
  clock?: Clock | undefined;
  random?: Random | undefined;
}

export interface Proof {
  name: string;
  atMs: number;
  revision: bigint;
  keyCount: number;
  /** The revision up to which the journal was replayed, and matched the cluster. */
  replayedTo?: bigint | undefined;
  /** Why the result is not in the store, if it is not. */
  unrecorded?: string | undefined;
  /** Set if the mirror's copy was tried too. */
  mirror?: { error?: string } | undefined;
}

/**
 * Restores a backup into a scratch etcd and reads it all. A damaged backup is marked so in the store and
 * fails the call with `damaged`. Any other failure, such as a full disk, says nothing of the backup.
 * One that is marked as holding wrong data fails with `WrongData`, and no drill is logged.
 */
export async function verifyBackup(options: DrillOptions): Promise<Proof> {
  const { name, signal, host = hostname(), clock = systemClock, random = systemRandom } = options;
  // A drill proves one store's copy.
  const store = withoutMirror(options.store);
  const [startedMs, fromMs] = [Math.floor(clock.wallMs()), clock.monotonicMs()];
  const { sidecar, drill: verdict } = await describeBackup(store, name, { signal });
  const wrong = wrongDataOf(verdict);
  if (wrong) throw new WrongData(name, wrong);
  const log = (outcome: Pick<LoggedDrill, 'result'> & Partial<LoggedDrill>): Promise<string | void> => {
    const durationMs = Math.round(clock.monotonicMs() - fromMs);
    const drill = { startedMs, durationMs, host, store: store.url, backup: name, sha256: sidecar?.sha256 };
    return logDrill(store, { ...drill, ...outcome }, random, { signal }).catch(explain);
  };
  const proof = await prove({ ...options, store }).catch(async (error: unknown) => {
    if (!signal?.aborted && !(error instanceof WrongData))
      await log({ result: hasCode(error, 'damaged') ? 'damaged' : 'failed', error: messageOf(error) });
    throw error;
  });
  const { revision, keyCount, replayedTo } = proof;
  const unlogged = await log({ result: 'passed', revision, keyCount, replayedTo });
  return { ...proof, unrecorded: proof.unrecorded ?? (unlogged || undefined) };
}

async function prove(options: DrillOptions): Promise<Proof> {
  const { store, name, signal, clock = systemClock } = options;
  const blame = async (error: unknown): Promise<never> => {
    if (hasCode(error, 'damaged')) {
      await recordVerdict(
        store,
        name,
        { passed: false, atMs: clock.wallMs(), error: messageOf(error) },
        { signal },
      );
    }
    throw error;
  };
  const opened = await openBackup(options);
  try {
    const found = { ...(await examine(opened, signal).catch(blame)), atMs: clock.wallMs() };
    const unrecorded = await recordVerdict(store, name, { passed: true, ...found }, { signal });
    return { name, ...found, unrecorded, replayedTo: await options.replay?.(opened, signal) };
  } finally {
    await opened.close();
  }
}

async function examine(
  opened: OpenSnapshot & { backup: Backup },
  signal: AbortSignal | undefined,
): Promise<{ revision: bigint; keyCount: number }> {
  const { client, revision, snapshot, backup } = opened;
  const { sidecar } = backup;
  const damaged = (why: string): ManagerError =>
    new ManagerError('damaged', `backup ${backup.name} is damaged: ${why}`, { hint: 'take a new backup' });
  refuseCorruptAlarm(snapshot);
  const served = await client.linearizableRevision({ signal });
  if (served < revision) throw damaged(`it holds revision ${revision}, but etcd starts at ${served}`);
  if (sidecar && revision < sidecar.revision) {
    throw damaged(`it holds revision ${revision}, not the recorded ${sidecar.revision}`);
  }
  // A compaction between the count and the snapshot leaves nothing to compare with.
  if (sidecar?.keyCount !== undefined && sidecar.revision >= snapshot.compactRevision) {
    const then = await countKeys({ client, revision: sidecar.revision });
    if (then.keyCount !== sidecar.keyCount) {
      throw damaged(`it holds ${then.keyCount} keys, not the recorded ${sidecar.keyCount}`);
    }
  }
  const { keyCount } = await countKeys(opened);
  let read = 0;
  for (const entries = keyEntries(opened, { signal }); !(await entries.next()).done;) read++;
  if (read !== keyCount) throw damaged(`${read} of its ${keyCount} keys can be read`);
  return { revision, keyCount };
}
