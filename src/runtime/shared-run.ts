/**
 * Lets any number of callers cost two runs at most. Each gets the result of a run that began after it
 * asked, so nobody is told of a state from before their own change.
 */
export function sharedRun<T>(task: () => Promise<T>): () => Promise<T> {
  let running: Promise<T> | undefined;
  let queued: Promise<T> | undefined;
  const start = (): Promise<T> => {
    queued = undefined;
    const run = task().finally(() => {
      if (running === run) running = undefined;
    });
    running = run;
    return run;
  };
  return () => queued ?? (running ? (queued = running.then(start, start)) : start());
}
