import { setMaxListeners } from 'node:events';

/** Works on `size` items at a time, and gives the results in the items' order. `signal` is the one that the work listens to. */
export async function inBatches<Item, Result>(
  items: Item[],
  { size, signal }: { size: number; signal: AbortSignal | undefined },
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  // Node takes more than ten listeners for a leak.
  if (signal) setMaxListeners(0, signal);
  const results: Result[] = [];
  for (let at = 0; at < items.length; at += size)
    results.push(...(await Promise.all(items.slice(at, at + size).map((item) => work(item)))));
  return results;
}
