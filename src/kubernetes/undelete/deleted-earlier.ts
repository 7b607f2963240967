import type { RevisionChange } from '../../snapshot/revision-changes.js';
import { textAt } from '../json.js';
import type { ObjectPlace, Registry } from '../registry.js';
import { CRDS, customResource, describePlace } from '../resources.js';
import { metadataOf } from '../stored-value.js';
import { isOftenRemade } from './candidate.js';
import { someOf } from './warnings.js';

/** How far before a deletion to look. */
export const SHORTLY_MS = 5 * 60_000;

/**
 * Scripts and `helm uninstall` empty a namespace or a CRD before they delete it, so that the moment before the
 * deletion holds little. Gives a warning if these changes did that, up to the revision `until`.
 */
export async function deletedEarlier(
  journal: AsyncIterable<RevisionChange[]> | Iterable<RevisionChange[]>,
  registry: Registry,
  holder: ObjectPlace,
  until: bigint,
): Promise<string[]> {
  const holds = ({ folder, namespace }: ObjectPlace): boolean =>
    holder.folder === CRDS
      ? folder === customResource(holder.name, undefined).folder
      : namespace === holder.name && !isOftenRemade(folder);
  /** The revision that first marked or deleted each, oldest first. */
  const going = new Map<string, bigint>();
  for await (const changes of journal) {
    for (const { revision, events } of changes) {
      for (const { key, value } of revision > until ? [] : events) {
        const place = registry.placeOf(key);
        if (!place || !holds(place)) continue;
        const label = describePlace(place);
        if (value && !textAt(metadataOf(value), 'deletionTimestamp')) going.delete(label);
        else if (!going.has(label)) going.set(label, revision);
      }
    }
  }
  const [first] = going.values();
  if (first === undefined) return [];
  return [
    `${someOf([...going.keys()])} had been deleted shortly before, and will not come back. To start from before that, give --at ${first - 1n}`,
  ];
}
