import { keyless } from '../archive/archive.js';
import { listBackupFolders, newestBackup as latestBackup, objectOf } from '../archive/catalog.js';
import { no, unknown, yes, type Known } from '../cluster/known.js';
import type { MirrorView, StoreView } from '../cluster/observation.js';
import type { ClusterRecord } from '../cluster/record.js';
import type { ClusterSpec } from '../cluster/spec.js';
import { within, type Clock } from '../runtime/clock.js';
import { formatDuration } from '../runtime/duration.js';
import { explain, hasCode, ManagerError, messageOf } from '../runtime/errors.js';
import { listCommands, type CommandVerifier } from '../store/commands.js';
import { hasCreatedMarker, readPause, readSpec } from '../store/control-files.js';
import { garbledVersion, readRecord, type StoredRecord } from '../store/record-object.js';
import type { ObjectStore } from '../store/object-store.js';

export interface StoreReaderOptions {
  store: ObjectStore;
  /** Reads the record in the store's place, where there is a mirror. */
  mirrorWatch?: { readRecord(): Promise<StoredRecord | undefined>; view(): MirrorView } | undefined;
  /** From `--static-config`, in place of the store's. */
  fixedSpec?: ClusterSpec | undefined;
  /** Checks the signature beside a queued command. */
  verifyCommand: CommandVerifier;
  /** This daemon's protocol level. */
  level: number;
  /** The copy of the record that may stand in for a garbled one. */
  soundCopy: () => ClusterRecord | undefined;
  clock: Clock;
}

/** The record comes with the means to check its signature. */
export type StoreReading = Omit<StoreView, 'record'> & { record: Known<StoredRecord> };

const READ_LIMIT_MS = 2500;
/** Every status and every pass of the leader reads the store, and one that hangs must not hold up each of them. */
const HANGING_LIMIT_MS = 250;
const LIST_LIMIT_MS = 20_000;

/** Turns the store's control files into answers of yes, no or unknown. */
export class StoreReader {
  /** A whole read has run out of time, and nothing has been answered since, however late. */
  #isHanging = false;

  constructor(private readonly options: StoreReaderOptions) {}

  async read(): Promise<StoreReading> {
    const { store, mirrorWatch, fixedSpec, verifyCommand } = this.options;
    // Taken first, so that a record which the mirror has shown by then is not missed below.
    const shown = mirrorWatch?.view();
    const [record, spec, marker, paused, commands] = await Promise.all([
      this.#ask(this.#record()),
      fixedSpec ? yes(fixedSpec) : this.#ask(readSpec(store)),
      this.#ask(hasCreatedMarker(store).then((present) => present || undefined)),
      this.#ask(readPause(store)),
      this.#ask(listCommands(store, { verify: verifyCommand })),
    ]);
    const answers = [record, marker, paused, commands];
    if (answers.every((answer) => answer.is === 'unknown' && answer.reason === lateness(READ_LIMIT_MS)))
      this.#isHanging = true;
    const newestBackup =
      record.is === 'no' ? await this.#ask(this.#newestBackup(), LIST_LIMIT_MS) : unknown('not looked for');
    const mirror = shown && { ...shown, standsIn: mirrorWatch?.view().standsIn === true };
    return { url: store.url, record, spec, marker, paused, commands, newestBackup, mirror };
  }

  /** Whether the work, such as a look at the heartbeat, ended in time and with this answer. */
  answers(work: Promise<boolean>): Promise<Known<true>> {
    return this.#ask(work.then((answer) => answer || undefined));
  }

  /** A garbled record is one that no daemon signed, and all that it says is the version to replace. */
  async #record(): Promise<StoredRecord | undefined> {
    const { store, level, soundCopy, mirrorWatch } = this.options;
    try {
      return await (mirrorWatch?.readRecord() ?? readRecord(store));
    } catch (cause) {
      const version = hasCode(cause, 'damaged') ? await garbledVersion(store, level) : undefined;
      if (version === undefined) throw cause;
      const record = soundCopy();
      if (record?.signingKey) return { record, version, isSignedWith: () => false };
      const hint = 'if no running cluster writes it again within a minute, delete it';
      throw new ManagerError('damaged', messageOf(cause), { hint, cause });
    }
  }

  /** Any backup shows that a cluster existed. The one to recommend is what `latest` means, if there is one. */
  async #newestBackup(): Promise<string | undefined> {
    const { store } = this.options;
    const folders = (await listBackupFolders(store)).filter((folder) => objectOf(folder, 'meta'));
    // Beside encrypted backups, a plain one is old or forged.
    const encrypted = folders.findLast((folder) => objectOf(folder, 'encrypted'));
    if (encrypted) return encrypted.name;
    const last = folders.at(-1)?.name;
    return last && ((await latestBackup(keyless(store)).catch(() => undefined))?.name ?? last);
  }

  #ask<T>(question: Promise<T | undefined>, limitMs = READ_LIMIT_MS): Promise<Known<T>> {
    const answer = question.then(
      (value) => {
        this.#isHanging = false;
        return value === undefined ? no : yes(value);
      },
      (error: unknown) => unknown(explain(error)),
    );
    const waitMs = this.#isHanging ? HANGING_LIMIT_MS : limitMs;
    return within(this.options.clock, waitMs, answer, () => unknown(lateness(limitMs)));
  }
}

function lateness(limitMs: number): string {
  return `it did not answer within ${formatDuration(limitMs)}`;
}
