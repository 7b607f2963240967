import { stat } from 'node:fs/promises';
import path from 'node:path';
import { syncsBeforeAnswering } from '../cluster/etcd-versions.js';
import { entriesOf } from '../runtime/durable-file.js';
import { hasCode, ignoring, messageOf } from '../runtime/errors.js';
import { lastAppliedOf } from '../snapshot/inspect-snapshot.js';
import { checkEveryPage } from '../snapshot/snapshot-changes.js';
import { endOfLog, scanLog } from '../snapshot/wal-tail.js';
import type { Damage } from './volume.js';

const DATABASE = 'member/snap/db';
const LOG = 'member/wal';
const SNAPSHOTS = 'member/snap';
/** A release that applies entries before it logs them may lose a few in a power cut, and soon gets past that. */
const UNSYNCED_ENTRIES = 100n;

// etcd's last words, where only the content of a file can have caused them.
const SAYS_LOG_IS_DAMAGED =
  /\bwal(pb)?: (crc mismatch|file not found|snapshot (not found|mismatch)|slice bounds out of range|conflicting metadata)|unexpected block type|Was the raft log corrupted|state\.commit \d+ is out of range/;
const SAYS_DATABASE_IS_DAMAGED =
  /snap: snapshot file doesn't exist|freepages: failed to get all reachable pages|: (invalid database|checksum error)$|page \d+ already freed|failed to unmarshal (mvccpb|lease|event)|cannot unmarshal event|range (failed to|cannot) find rev|unexpected smaller revision/;
/** Reading all the files would only delay the next start. */
const NOT_THE_FILES = /^killed by SIG(KILL|TERM)|no error in its log|address already in use|no space left/;

/** How etcd last ended, or failed to start. */
export interface Failure {
  error: string;
  signal: AbortSignal;
}

/** Finds proof that a member's files are damaged. That etcd keeps exiting is none. */
export class DamageCheck {
  /** What the last examination found. It holds for as long as the files stay as they were. */
  #found: (Damage & { files: string }) | undefined;
  #streak = { error: '', times: 0 };

  /** Quick, and safe while etcd runs. */
  async known(dataDir: string): Promise<Damage | undefined> {
    // etcd makes its database before its log. Given a log alone, it would serve whatever part of the history that holds.
    const file = path.join(dataDir, DATABASE);
    const database = await stat(file).catch(ignoring('ENOENT'));
    if (!database?.size) return { damage: `its database ${file} is ${database ? 'empty' : 'missing'}` };
    if (!this.#found) return undefined;
    const { files, ...found } = this.#found;
    if (files === (await stampOf(dataDir))) return found;
    return (this.#found = undefined);
  }

  /** Reads the end of the log, and all of the files once etcd has twice failed alike. etcd must not be running. */
  async examine(dataDir: string, etcdVersion: string, failure?: Failure): Promise<Damage | undefined> {
    const known = await this.known(dataDir);
    if (known) return known;
    const found = await this.#find(dataDir, etcdVersion, failure);
    this.#found = found && { ...found, files: await stampOf(dataDir) };
    return found;
  }

  async #find(dataDir: string, etcdVersion: string, failure?: Failure): Promise<Damage | undefined> {
    const { error = '', signal } = failure ?? {};
    if (SAYS_DATABASE_IS_DAMAGED.test(error)) return { damage: `etcd cannot use its database: ${error}` };
    const isThorough = this.#isRepeated(error) && !NOT_THE_FILES.test(error);
    const ofLog =
      (await cutLogOf(dataDir, etcdVersion)) ??
      (SAYS_LOG_IS_DAMAGED.test(error) ? `etcd cannot use its log: ${error}` : undefined) ??
      (isThorough
        ? await faultIn(scanLog(path.join(dataDir, LOG), () => signal?.throwIfAborted()))
        : undefined);
    if (!ofLog && !isThorough) return undefined;
    const file = path.join(dataDir, DATABASE);
    const ofDatabase = await faultIn(checkEveryPage(file, signal));
    if (ofDatabase) return { damage: `its database ${file} is unreadable: ${ofDatabase}` };
    return ofLog ? { damage: ofLog, isDatabaseSound: true } : undefined;
  }

  /** True only the second time in a row, so that a fault that lasts costs one reading. */
  #isRepeated(text: string): boolean {
    const error = text.replace(/0x\w+|\d+/g, '#');
    this.#streak = { error, times: error === this.#streak.error ? this.#streak.times + 1 : 1 };
    return error !== '' && this.#streak.times === 2;
  }
}

/** Whether etcd could start from a stopped member's log, and find in it all that the database has. */
export async function hasUsableLog(dataDir: string, etcdVersion: string): Promise<boolean> {
  const log = path.join(dataDir, LOG);
  if (!(await entriesOf(log)).some((name) => name.endsWith('.wal'))) return false;
  return !((await cutLogOf(dataDir, etcdVersion)) ?? (await faultIn(scanLog(log, () => {}))));
}

/** Safety rule 2: a file that cannot be read at all proves nothing, and that error is passed on. */
async function faultIn(reading: Promise<unknown>): Promise<string | undefined> {
  try {
    await reading;
    return undefined;
  } catch (error) {
    if (!hasCode(error, 'damaged')) throw error;
    return messageOf((error as Error).cause ?? error);
  }
}

/** etcd skips each new entry whose index its database has passed, so it would serve reads and drop every write. */
async function cutLogOf(dataDir: string, etcdVersion: string): Promise<string | undefined> {
  const log = path.join(dataDir, LOG);
  try {
    const { index: applied } = await lastAppliedOf(path.join(dataDir, DATABASE));
    const { index } = await endOfLog(log);
    if (applied - index <= (syncsBeforeAnswering(etcdVersion) ? 0n : UNSYNCED_ENTRIES)) return undefined;
    return `its log ${log} is cut short: it ends at entry ${index}, and its database has applied entry ${applied}`;
  } catch (error) {
    // etcd judges the files that cannot be parsed, and says what is wrong with them.
    if (!hasCode(error, 'damaged')) throw error;
    return undefined;
  }
}

async function stampOf(dataDir: string): Promise<string> {
  const filesIn = async (folder: string): Promise<string[]> =>
    (await entriesOf(path.join(dataDir, folder))).map((name) => path.join(dataDir, folder, name));
  const files = [...(await filesIn(SNAPSHOTS)), ...(await filesIn(LOG))];
  const stats = await Promise.all(files.map((file) => stat(file)));
  return stats.map(({ ino, size, mtimeMs }) => `${ino} ${size} ${mtimeMs}`).join();
}
