import type { Progress } from '../../generated/etcdmanager/v1/backup.js';
import type { Context } from '../context.js';
import { ProgressBar } from './progress-bar.js';

/** Names each step of a job as it begins, with a bar under those that have a measure. */
export class StepProgress {
  #step = '';
  #bar: ProgressBar | undefined;
  #total = 0;

  constructor(private readonly context: Pick<Context, 'output' | 'terminal'>) {}

  update(progress: Progress): void {
    const { step, totalRevisions } = progress;
    if (step !== this.#step) {
      this.finish();
      this.#step = step;
      if (step) this.context.output.note(step);
    }
    this.#total = totalRevisions || progress.totalBytes;
    const done = totalRevisions ? progress.doneRevisions : progress.doneBytes;
    if (!this.#bar && done >= this.#total) return;
    this.#bar ??= new ProgressBar(this.context.terminal.stderr, totalRevisions ? 'revisions' : undefined);
    this.#bar.update(done, this.#total);
  }

  /** The step ended well, though its last figures may never have been sent. */
  finish(): void {
    this.#bar?.update(this.#total, this.#total);
    this.stop();
  }

  stop(): void {
    this.#bar?.stop();
    this.#bar = undefined;
  }
}
