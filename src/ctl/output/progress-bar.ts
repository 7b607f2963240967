import { Writable } from 'node:stream';
import { SingleBar } from 'cli-progress';
import prettyBytes from 'pretty-bytes';
import { formatDuration } from '../../runtime/duration.js';
import type { Progress } from '../../snapshot/snapshot-check.js';
import type { OutputStream } from '../terminal.js';

const LOGGED_EVERY_MS = 5000;

/** Bytes, rate and time left of one step. With no terminal it writes a line now and then instead. */
export class ProgressBar {
  #step: { bar: SingleBar; sinceMs: number; firstBytes: number; doneBytes: number } | undefined;

  /** A bar that was stopped for another line starts again only once there is news. */
  #shownBytes: number | undefined;
  #logged = '';

  /** `unit` is for a step that counts something other than bytes. */
  constructor(
    private readonly stream: OutputStream,
    private readonly unit?: string,
  ) {}

  update(doneBytes: number, totalBytes: number): void {
    if (!this.#step && doneBytes === this.#shownBytes) return;
    this.#shownBytes = totalBytes > 0 ? doneBytes : undefined;
    if (totalBytes <= 0 || doneBytes < (this.#step?.doneBytes ?? 0)) this.stop();
    // A step that is over when it is first seen has no progress to show.
    if (!this.#step && doneBytes >= totalBytes) return;
    const { sinceMs = performance.now(), firstBytes = doneBytes } = this.#step ?? {};
    const payload = {
      figures: progressText(
        {
          doneBytes,
          totalBytes,
          movedBytes: doneBytes - firstBytes,
          elapsedMs: performance.now() - sinceMs,
        },
        this.unit,
      ),
    };
    if (this.#step) {
      this.#step.doneBytes = doneBytes;
      this.#step.bar.setTotal(totalBytes);
      this.#step.bar.update(doneBytes, payload);
      return;
    }
    const bar = new SingleBar({
      stream: this.stream.isTTY ? this.stream : this.#log(),
      format: this.stream.isTTY ? '  [{bar}] {figures}' : '  progress: {figures}',
      barsize: 24,
      noTTYOutput: true,
      notTTYSchedule: LOGGED_EVERY_MS,
      // Otherwise it turns the terminal's wrapping off, and a crash leaves it so.
      linewrap: true,
    });
    this.#step = { bar, sinceMs, firstBytes, doneBytes };
    bar.start(totalBytes, doneBytes, payload);
  }

  /** Call it before writing anything else. The next update starts a new bar. */
  stop(): void {
    this.#step?.bar.stop();
    this.#step = undefined;
  }

  /** Without a terminal, the library writes its line every few seconds and at the end, whether or not anything moved. */
  #log(): Writable {
    return new Writable({
      write: (chunk: Buffer, _encoding, done) => {
        const line = chunk.toString().trimEnd();
        const [amount = ''] = line.split(',');
        if (line && amount !== this.#logged) this.stream.write(`${line}\n`);
        this.#logged = amount || this.#logged;
        done();
      },
    });
  }
}

export function progressText(
  step: Progress & { movedBytes: number; elapsedMs: number },
  unit?: string,
): string {
  // A word is said once, so that the time left fits in 80 columns.
  const amountOf = unit ? (count: number): string => count.toFixed(0) : prettyBytes;
  const amount = `${amountOf(step.doneBytes)} of ${amountOf(step.totalBytes)}${unit ? ` ${unit}` : ''}`;
  if (step.movedBytes <= 0 || step.elapsedMs <= 0) return amount;
  const bytesPerMs = step.movedBytes / step.elapsedMs;
  const leftMs = (step.totalBytes - step.doneBytes) / bytesPerMs;
  const left = leftMs > 0 ? `, ${formatDuration(Math.max(1000, leftMs))} left` : '';
  return `${amount}, ${amountOf(bytesPerMs * 1000)}/s${left}`;
}
