import { stat } from 'node:fs/promises';
import path from 'node:path';
import { syncsBeforeAnswering } from '../cluster/etcd-versions.js';
import { entriesOf } from '../runtime/durable-file.js';
import { hasCode, ignoring } from '../runtime/errors.js';
import { appliedIndexOf } from '../snapshot/inspect-snapshot.js';
import { endOfLog } from '../snapshot/wal-tail.js';

const DATABASE = 'member/snap/db';
const LOG = 'member/wal';
/** A release that applies entries before it logs them may lose a few in a power cut, and soon gets past that. */
const UNSYNCED_ENTRIES = 100n;

/** Finds the damage in a member's files that etcd would start on without a word. */
export class DamageCheck {
  /** What the last examination found. It holds for as long as the files stay as they were. */
  #found: { damage: string; files: string } | undefined;

  /** Quick, and safe while etcd runs. */
  async known(dataDir: string): Promise<string | undefined> {
    // etcd makes its database before its log. Given a log alone, it would serve whatever part of the history that holds.
    const file = path.join(dataDir, DATABASE);
    const database = await stat(file).catch(ignoring('ENOENT'));
    if (!database?.size) return `its database ${file} is ${database ? 'empty' : 'missing'}`;
    const found = this.#found;
    return found && found.files === (await stampOf(dataDir)) ? found.damage : undefined;
  }

  /** Reads the end of the log, so etcd must not be running. */
  async examine(dataDir: string, etcdVersion: string): Promise<string | undefined> {
    const known = await this.known(dataDir);
    if (known) return known;
    const damage = await cutLogOf(dataDir, etcdVersion);
    this.#found = damage === undefined ? undefined : { damage, files: await stampOf(dataDir) };
    return damage;
  }
}

/** etcd skips each new entry whose index its database has passed, so it would serve reads and drop every write. */
async function cutLogOf(dataDir: string, etcdVersion: string): Promise<string | undefined> {
  const log = path.join(dataDir, LOG);
  try {
    const applied = await appliedIndexOf(path.join(dataDir, DATABASE));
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
  const logs = (await entriesOf(path.join(dataDir, LOG))).map((name) => path.join(LOG, name));
  const stats = await Promise.all([DATABASE, ...logs].map((name) => stat(path.join(dataDir, name))));
  return stats.map(({ ino, size, mtimeMs }) => `${ino} ${size} ${mtimeMs}`).join();
}
