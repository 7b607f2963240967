import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { Progress } from '../../generated/etcdmanager/v1/backup.js';

const PROGRESS_EVERY_MS = 200;

/** Whoever asked for a job, as the job sees them. */
export interface Requester<Reply> {
  /** Aborts when they go away. */
  signal: AbortSignal;
  /** Resolves once they have room for more, or are gone. */
  send(reply: Reply): Promise<void>;
  /** Names the step that begins, and gives the function that takes its figures. */
  step(name: string): (figures: Partial<Progress>) => void;
}

/** Runs a job, and yields what it sends with its progress in between. The job's failure comes last. */
export async function* repliesOf<Reply extends { progress?: Progress | undefined }>(
  signal: AbortSignal,
  job: (caller: Requester<NoInfer<Reply>>) => Promise<void>,
): AsyncGenerator<Reply> {
  const replies = new PassThrough({ objectMode: true, highWaterMark: 1 });
  const left = new AbortController();
  let progress = Progress.create();
  const ticker = setInterval(
    () => replies.writableNeedDrain || replies.write({ progress }),
    PROGRESS_EVERY_MS,
  );
  const ended = job({
    signal,
    async send(reply) {
      if (left.signal.aborted || replies.write(reply)) return;
      await once(replies, 'drain', { signal: left.signal }).catch(() => {});
    },
    step(step) {
      progress = Progress.create({ step });
      return (figures) => (progress = Progress.create({ step, ...figures }));
    },
  }).finally(() => {
    clearInterval(ticker);
    replies.end();
  });
  ended.catch(() => {});
  try {
    yield* replies.iterator({ destroyOnReturn: false }) as AsyncIterable<Reply>;
    await ended;
  } finally {
    clearInterval(ticker);
    left.abort();
  }
}
