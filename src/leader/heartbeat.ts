import { no, unknown, yes } from '../cluster/known.js';
import type { Observation } from '../cluster/observation.js';
import { SILENCE_MS } from '../cluster/ownership.js';
import { timeOf } from '../cluster/phrases.js';
import type { ClusterRecord, RecordedHost } from '../cluster/record.js';
import { sleep, type Clock } from '../runtime/clock.js';
import type { Random } from '../runtime/random.js';
import { HEARTBEAT_KEY, readHeartbeat, writeHeartbeat, type FoundBeat } from '../store/heartbeat-object.js';
import type { ControlStore } from '../store/object-store.js';

export interface HeartbeatOptions {
  name: string;
  store: ControlStore;
  /** Whether the etcd on that host serves a linearizable read as a member of that etcd cluster. */
  servesAt: (host: RecordedHost, etcdClusterId: bigint) => Promise<boolean>;
  /** The store has lost objects that it once had. */
  onStoreLoss: () => void;
  clock: Clock;
  random: Random;
}

/** A versioned bucket keeps every beat, so the old ones are deleted about once an hour. */
const BEATS_KEPT = 720;
/** Longer than the moment between that deletion and the next beat. */
const ABSENCE_MS = 1500;

/**
 * Shows other hosts through the store that this cluster has a quorum, and watches whether another has one.
 * Any member may write the beat, and one does whenever nobody else has since its last look.
 */
export class Heartbeat {
  /** The object as it was last read, when that content was first seen, and when the last read began. */
  #seen: { text: string | undefined; sinceMs: number; readMs: number; readWallMs: number } | undefined;
  #proof: { atMs: number; provenMs: number } | undefined;
  /** What the last turn found or wrote. */
  #last: FoundBeat | undefined;
  /** The generation that a loss left in the store. Only a new one tells the others, and writing it can fail. */
  #lostIn: string | undefined;

  constructor(private readonly options: HeartbeatOptions) {}

  /** What the last looks have shown. Silence counts only between two reads that both worked. */
  life(): Observation['life'] {
    const [seen, proof] = [this.#seen, this.#proof];
    const nowMs = this.options.clock.monotonicMs();
    if (proof && nowMs - proof.atMs < SILENCE_MS) return yes({ provenMs: proof.provenMs });
    const isSilent = seen && seen.readMs - seen.sinceMs >= SILENCE_MS && nowMs - seen.readMs < SILENCE_MS;
    return isSilent ? no : unknown('not watched for long enough');
  }

  /** Hosts that have just taken the store have had no time to beat, so earlier silence says nothing of them. */
  forgetSilence(): void {
    if (this.#seen) this.#seen.sinceMs = this.options.clock.monotonicMs();
  }

  /** Reads the heartbeat, and says whether there is one. */
  async look(): Promise<boolean> {
    return (await this.#read()) !== undefined;
  }

  /** Asks the record's hosts, which may serve although they cannot write to the store. */
  async askHosts({ hosts = [], etcdClusterId }: ClusterRecord): Promise<void> {
    const { servesAt, clock } = this.options;
    if (etcdClusterId === undefined) return;
    const provenMs = clock.wallMs();
    const answers = await Promise.all(hosts.map((host) => servesAt(host, etcdClusterId)));
    if (answers.includes(true)) this.#proof = { atMs: clock.monotonicMs(), provenMs };
  }

  /** Call it every `BEAT_MS` while this host's member serves. `isProven` is asked just before a beat is written. */
  async takeTurn(isProven: () => Promise<boolean>): Promise<void> {
    const { name, store, clock, random, onStoreLoss } = this.options;
    const before = this.#last?.beat;
    let found = await this.#read();
    if (!found && before) found = await sleep(clock, ABSENCE_MS).then(() => this.#read());
    const isUnchanged = found?.text === this.#last?.text;
    const isLost = before !== undefined && !isUnchanged && (found?.beat?.serial ?? 0) <= before.serial;
    if (isLost || (before && found?.beat?.generation !== before.generation)) onStoreLoss();
    this.#last = found;

    const generation = found?.beat?.generation ?? '';
    const mustTell = isLost || this.#lostIn === generation;
    this.#lostIn = mustTell ? generation : undefined;
    if (!(isUnchanged || mustTell) || !(await isProven())) return;
    const beat = {
      by: name,
      time: timeOf(clock.wallMs()),
      serial: Math.max(found?.beat?.serial ?? 0, before?.serial ?? 0) + 1,
      generation: mustTell ? random.token() : generation,
    };
    // A locked bucket refuses, and keeps them until its own rules remove them.
    const isDeleted =
      beat.serial % BEATS_KEPT === 0 && (await store.delete([HEARTBEAT_KEY]).catch(() => [0])).length === 0;
    this.#last = await writeHeartbeat(store, beat, isDeleted ? undefined : found?.version);
  }

  async #read(): Promise<FoundBeat | undefined> {
    const { store, clock } = this.options;
    const [readMs, readWallMs] = [clock.monotonicMs(), clock.wallMs()];
    const found = await readHeartbeat(store);
    const last = this.#seen;
    // A slow reply may be older than one that has overtaken it.
    if (last && last.readMs > readMs) return found;
    const isSame = last !== undefined && last.text === found?.text;
    // The beat was written at some time after the read before this one began.
    if (last && !isSame && found && last.readMs > (this.#proof?.atMs ?? -Infinity))
      this.#proof = { atMs: last.readMs, provenMs: last.readWallMs };
    this.#seen = {
      text: found?.text,
      sinceMs: isSame ? last.sinceMs : clock.monotonicMs(),
      readMs,
      readWallMs,
    };
    return found;
  }
}
