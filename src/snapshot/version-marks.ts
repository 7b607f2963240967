import { open } from 'node:fs/promises';
import { minorOf } from '../cluster/spec.js';
import { readBoltFile } from './bolt-file.js';

/**
 * Up to this minor version, databases differ only in the marks below: they are all that etcd's own downgrade
 * changes. Read its `schemaChanges` before raising this.
 */
export const LAST_INTERCHANGEABLE_MINOR = 7;
/** The oldest layout that an etcd with storage versions takes over. */
const OLDEST_STORAGE_MINOR = 5;

/**
 * Makes a restored database one of this etcd version, with no downgrade under way. While a downgrade is enabled, etcd
 * admits no new member. bbolt has no page checksums, so each value is overwritten in place by one of its own length.
 */
export async function markForVersion(file: string, version: string): Promise<void> {
  const minor = minorOf(version);
  const atMost = (highest: number) => (value: string) =>
    minorOf(value) > highest ? `3.${highest}.0` : value;
  const marks = [
    ['cluster', 'downgrade', () => '{"target-version":"","enabled":false}'],
    ['cluster', 'clusterVersion', atMost(minor)],
    ['meta', 'storageVersion', atMost(Math.max(minor, OLDEST_STORAGE_MINOR))],
  ] as const;
  const edits: { at: number; text: string }[] = [];
  await readBoltFile(file, async (buckets) => {
    for (const [bucket, name, rewrite] of marks) {
      for await (const { key, value, valueAt } of buckets(bucket)) {
        const text = key.toString() === name ? rewrite(value.toString()).padEnd(value.length) : undefined;
        if (text?.length === value.length) edits.push({ at: valueAt, text });
      }
    }
  });
  await using handle = await open(file, 'r+');
  for (const { at, text } of edits) await handle.write(text, at);
}
