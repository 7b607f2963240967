import { Registry } from '../registry.js';
import { holdsObjects, resourceName } from '../resources.js';
import { isOftenRemade } from './candidate.js';

/** The command for whichever of these deleted keys, oldest first, most likely took the others along. Undefined if none is an object's. */
export function undeleteCommand(keys: string[]): string | undefined {
  const places = keys.flatMap((key) => new Registry().placeOf(key) ?? []);
  const place =
    places.findLast(holdsObjects) ?? places.findLast(({ folder }) => !isOftenRemade(folder)) ?? places.at(-1);
  if (!place) return undefined;
  const words = [resourceName(place.folder), place.name, ...(place.namespace ? ['-n', place.namespace] : [])];
  // An operator pastes this into a shell, and the names of RBAC objects may hold anything.
  const quoted = words.map((word) =>
    /^[\w.:@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`,
  );
  return `etcd-manager-ctl k8s undelete ${quoted.join(' ')}`;
}
