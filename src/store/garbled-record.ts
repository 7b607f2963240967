import { parseRecord } from '../cluster/record-format.js';
import { RECORD_FORMAT } from '../cluster/record.js';
import type { ObjectStore } from './object-store.js';
import { RECORD_KEY } from './record-object.js';

/**
 * The version of a stored record that no daemon can have written, such as one that was cut short or edited badly.
 * Safety rule 13: undefined if what is left of it names a newer format, or a writer above this protocol level.
 */
export async function garbledVersion(store: ObjectStore, level: number): Promise<string | undefined> {
  const object = await store.get(RECORD_KEY);
  if (!object) return undefined;
  const text = object.body.toString();
  const stated = (field: string): number => Number(new RegExp(`"${field}"\\s*:\\s*(\\d+)`).exec(text)?.[1]);
  if (stated('format') > RECORD_FORMAT || stated('writerLevel') > level) return undefined;
  try {
    parseRecord(text, RECORD_KEY);
    return undefined;
  } catch {
    return object.version;
  }
}
