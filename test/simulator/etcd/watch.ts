import { EventEmitter } from 'node:events';
import type { Life } from '../seams/life.js';
import type { Contents } from './contents.js';
import type { EtcdProcess } from './process.js';

const PACE_MS = 250;
const KEY = Buffer.from('key');

/** etcd's watch stream, as one that asks for a leader. Each revision is a put whose value stands for its entry. */
export class SimulatedWatch extends EventEmitter {
  #sent = 0;
  #cancelTimer = () => {};

  constructor(
    private readonly life: Life,
    private readonly contents: Contents,
    /** Undefined once the connection is gone. */
    private readonly connected: () => EtcdProcess | undefined,
  ) {
    super();
  }

  write({ createRequest: request }): void {
    this.#sent = Number(request.startRevision) - 1;
    this.#cancelTimer = this.life.after(2, () => this.#send());
  }

  cancel(): void {
    this.#cancelTimer();
  }

  pause(): void {}

  resume(): void {}

  #send(): void {
    const process = this.connected();
    if (!process?.running || (process.answers && !process.leader)) return void this.emit('status');
    this.#cancelTimer = this.life.after(PACE_MS, () => this.#send());
    if (!process.answers) return;
    const { applied, data } = process;
    if (this.#sent + 1 < applied.compacted) return this.#tellCompacted(applied.compacted);
    const events = [];
    for (let entry = applied; entry.index > 1 && entry.revision > this.#sent; entry = entry.parent) {
      const { revision, parent } = entry;
      if (revision === parent.revision) continue;
      // Thousands of revisions would cost too much to send. They count as a burst that compaction overtook.
      if (revision > parent.revision + 1 && revision > this.#sent + 1) return this.#tellCompacted(revision);
      const value = this.contents.valueOf({ entry, token: data.token });
      events.unshift({ type: 0, kv: { key: KEY, value, lease: 0n, modRevision: BigInt(revision) } });
    }
    this.#sent = Math.max(this.#sent, applied.revision);
    if (events.length > 0) this.emit('data', { compactRevision: 0n, events });
  }

  #tellCompacted(revision: number): void {
    this.emit('data', { compactRevision: BigInt(revision), canceled: true, events: [] });
  }
}
