import type { Clock } from './clock.js';
import { formatDuration } from './duration.js';

export type LogLevel = 'debug' | 'info' | 'warn' | 'error';

/** Messages are whole sentences without key material or etcd values. */
export type Log = Record<LogLevel, (message: string) => void>;

export const silentLog: Log = { debug() {}, info() {}, warn() {}, error() {} };

const REMINDER_MS = 10 * 60_000;

/** A figure that moves, such as a lag or a timeout, is not a new condition. */
export function withoutFigures(message: string): string {
  return message.replace(/\b\d+(\.\d+)?/g, '#');
}

/** Logs a condition when it changes rather than each time a loop sees it, and sums up the repeats. */
export class ChangeLog {
  readonly #topics = new Map<string, { shape: string; sinceMs: number; repeats: number }>();

  constructor(
    private readonly log: Log,
    private readonly clock: Clock,
  ) {}

  note(topic: string, level: LogLevel, message: string): void {
    const shape = withoutFigures(message);
    const nowMs = this.clock.monotonicMs();
    const last = this.#topics.get(topic);
    if (last?.shape === shape) {
      last.repeats += 1;
      if (nowMs - last.sinceMs < REMINDER_MS) return;
      message += ` (${last.repeats} times in ${formatDuration(nowMs - last.sinceMs)})`;
    }
    this.#topics.set(topic, { shape, sinceMs: nowMs, repeats: 0 });
    this.log[level](message);
  }

  /** Ends a condition. The message is logged only if there was one to end. */
  clear(topic: string, message?: string): void {
    const last = this.#topics.get(topic);
    if (!last) return;
    this.#topics.delete(topic);
    const repeats = last.repeats === 1 ? '1 repeat' : `${last.repeats} repeats`;
    if (message) this.log.info(last.repeats > 0 ? `${message} (after ${repeats})` : message);
  }
}
