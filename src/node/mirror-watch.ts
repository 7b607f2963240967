// Safety rules 3 and 8 where the first store is lost. The mirror holds a copy of the record and a heartbeat of its own,
// so that new hosts can tell whether the cluster still lives, and old hosts that it has been restored.
import { listBackupNames } from '../archive/catalog.js';
import { no, unknown, valueOf, yes, type Known } from '../cluster/known.js';
import type { MirrorView, Observation } from '../cluster/observation.js';
import { BEAT_MS } from '../cluster/ownership.js';
import { isAhead, type ClusterRecord } from '../cluster/record.js';
import { Heartbeat, type HeartbeatOptions } from '../leader/heartbeat.js';
import { sleep } from '../runtime/clock.js';
import { explain, ManagerError, refused } from '../runtime/errors.js';
import { toJson } from '../runtime/json.js';
import type { Log } from '../runtime/log.js';
import { sharedRun } from '../runtime/shared-run.js';
import { hasCreatedMarker, readPause, readSpec, writePause, writeSpec } from '../store/control-files.js';
import type { ObjectStore } from '../store/object-store.js';
import { copyRecord, readRecord, type StoredRecord } from '../store/record-object.js';

export interface MirrorWatchOptions extends Omit<HeartbeatOptions, 'store' | 'onStoreLoss'> {
  clusterName: string;
  store: ObjectStore;
  mirror: ObjectStore;
  /** The first store's. */
  heartbeat: Heartbeat;
  /** This daemon's own copy of the record. */
  own: () => ClusterRecord | undefined;
  /** Whether this host's member is one of the cluster's, and serves. `isProven` asks etcd anew. */
  mayBeat: () => boolean;
  isProven: () => Promise<boolean>;
  /** The mirror shows that other hosts have restored this cluster. */
  onLaterEpoch: (stored: StoredRecord) => Promise<void>;
  onChange: () => void;
  log: Log;
}

/** What it showed longer ago than this is no proof that it is empty. */
const STALE_MS = 4 * BEAT_MS;
const OWN_PREFIX = 'give --mirror-store a prefix of its own';

/** Reads the mirror's control files in the background, so that nothing waits for a mirror that is down. */
export class MirrorWatch {
  readonly #heartbeat: Heartbeat;
  #record: Known<StoredRecord> = unknown('it has not answered yet');
  #earlier: MirrorView['earlier'] = unknown('it has not answered yet');
  #seenMs = 0;
  #standsIn = false;

  constructor(private readonly options: MirrorWatchOptions) {
    const { name, mirror, servesAt, clock, random } = options;
    const store: HeartbeatOptions['store'] = {
      url: mirror.url,
      get: (key) => mirror.get(key),
      // Two beats that cross show life as well as one does.
      put: (key, body) => mirror.put(key, body),
      list: (prefix) => mirror.list(prefix),
      delete: (keys) => mirror.delete(keys),
    };
    this.#heartbeat = new Heartbeat({ name, store, servesAt, onStoreLoss() {}, clock, random });
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, log } = this.options;
    while (!signal.aborted) {
      const startMs = clock.monotonicMs();
      await this.refresh();
      await this.#beatOrWatch().catch((error: unknown) =>
        log.debug(`no heartbeat in the mirror: ${explain(error)}`),
      );
      await sleep(clock, Math.max(0, startMs + BEAT_MS - clock.monotonicMs()), signal);
    }
  }

  /** It never rejects. */
  readonly refresh = sharedRun(async () => {
    const { mirror, own, clock, onLaterEpoch, onChange } = this.options;
    const before = this.view().earlier.is;
    try {
      const stored = await readRecord(mirror);
      const backup = stored || own() ? undefined : (await listBackupNames(mirror)).at(-1);
      const trace = stored
        ? `the record of the cluster ${stored.record.clusterName}`
        : backup && `backups of a cluster; the newest is ${backup}`;
      [this.#record, this.#earlier] = [stored ? yes(stored) : no, trace ? yes(trace) : no];
      this.#seenMs = clock.monotonicMs();
      if (stored && this.#hasLaterEpoch()) await onLaterEpoch(stored).catch(() => {});
    } catch (error) {
      this.#record = this.#earlier = unknown(explain(error));
    }
    if (this.view().earlier.is !== before) onChange();
  });

  view(): MirrorView {
    const isStale = this.#earlier.is === 'no' && this.options.clock.monotonicMs() - this.#seenMs > STALE_MS;
    const earlier = isStale ? unknown('it has stopped answering') : this.#earlier;
    return { url: this.options.mirror.url, earlier, standsIn: this.#standsIn };
  }

  /** The first store's record. The mirror's stands in for it on new hosts that find none, and where it has a later epoch. */
  async readRecord(): Promise<StoredRecord | undefined> {
    const { store, mirror, clusterName } = this.options;
    const stored = await readRecord(store);
    const [own, copy] = [this.options.own(), valueOf(this.#record)];
    const epoch = stored?.record.epoch ?? 0;
    // Until the mirror is read again, the first store must not undo what it once showed.
    if (this.#record.is === 'unknown' && (own?.overtakenBy ?? 0) > epoch)
      throw new ManagerError(
        'unavailable',
        `the mirror ${mirror.url} showed a later epoch, and cannot be read: ${this.#record.reason}`,
      );
    this.#standsIn =
      copy?.record.clusterName === clusterName &&
      (own ? this.#hasLaterEpoch() && copy.record.epoch > epoch : !stored);
    return copy && this.#standsIn ? { ...copy, version: stored?.version } : stored;
  }

  /** A proof in either store counts. Silence counts in the one whose record is in use. */
  life(): Observation['life'] {
    const [first, second] = [this.options.heartbeat.life(), this.#heartbeat.life()];
    if (second.is === 'yes' && second.value.provenMs > (valueOf(first)?.provenMs ?? 0)) return second;
    return this.#standsIn && first.is !== 'yes' ? second : first;
  }

  forgetSilence(): void {
    for (const heartbeat of [this.options.heartbeat, this.#heartbeat]) heartbeat.forgetSilence();
  }

  look(): Promise<boolean> {
    return (this.#standsIn ? this.#heartbeat : this.options.heartbeat).look();
  }

  /** Copies the record, the spec and the pause, and says whether the mirror had no record. */
  async copyControl(looksAgain: boolean): Promise<boolean> {
    const { mirror } = this.options;
    const own = this.options.own();
    if (!own) throw new ManagerError('unavailable', 'the cluster has no record yet');
    const isCurrent = (copy: StoredRecord | undefined): boolean =>
      copy !== undefined &&
      copy.isSignedWith(own.signingKey ?? '') &&
      !isAhead(own, copy.record) &&
      isOurs(copy.record, own);
    if (!looksAgain && isCurrent(valueOf(this.#record))) return false;
    const found = await readRecord(mirror);
    if (found && !isOurs(found.record, own)) {
      const { clusterName, clusterUid, epoch } = found.record;
      throw refused(
        `it holds another cluster or history (${clusterName}, id ${clusterUid}, epoch ${epoch})`,
        OWN_PREFIX,
      );
    }
    if (!found && (await hasCreatedMarker(mirror)))
      throw refused("it is another cluster's backup store", OWN_PREFIX);
    if (!isCurrent(found)) await copyRecord(mirror, own);
    const spec = await readSpec(mirror).catch(() => undefined);
    if (toJson(spec ?? {}) !== toJson(own.spec)) await writeSpec(mirror, own.spec);
    if (((await readPause(mirror)) ?? false) !== own.paused) await writePause(mirror, own.paused);
    await this.refresh();
    return !found;
  }

  #hasLaterEpoch(): boolean {
    const [own, copy] = [this.options.own(), valueOf(this.#record)?.record];
    return (
      own !== undefined &&
      copy !== undefined &&
      copy.epoch > own.epoch &&
      copy.retiredTokens.includes(own.token)
    );
  }

  async #beatOrWatch(): Promise<void> {
    const { clusterName, mayBeat, isProven } = this.options;
    const [own, copy] = [this.options.own(), valueOf(this.#record)?.record];
    if (copy?.clusterName !== clusterName) return;
    if (own && isOurs(copy, own) && mayBeat()) await this.#heartbeat.takeTurn(isProven);
    // An unrelated cluster's beats say nothing of this one.
    else if (!own || isOurs(copy, own) || this.#hasLaterEpoch()) await this.#heartbeat.look();
  }
}

/** Whether the mirror's record is of this cluster's present history, of one that it has ended, or of one that it has overruled. */
function isOurs(copy: ClusterRecord, own: ClusterRecord): boolean {
  if (copy.token === own.token) return true;
  const isRelated =
    copy.clusterUid === own.clusterUid ||
    own.retiredTokens.includes(copy.token) ||
    copy.retiredTokens.includes(own.token);
  return isRelated && own.epoch > copy.epoch;
}
