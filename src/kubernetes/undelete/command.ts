import { Registry } from '../registry.js';
import { resourceName } from '../resources.js';

/** The command that brings back the object under this key. Undefined for a key that is no object's. */
export function undeleteCommand(key: string): string | undefined {
  const place = new Registry().placeOf(key);
  if (!place) return undefined;
  const words = [resourceName(place.folder), place.name, ...(place.namespace ? ['-n', place.namespace] : [])];
  // An operator pastes this into a shell, and the names of RBAC objects may hold anything.
  const quoted = words.map((word) =>
    /^[\w.:@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`,
  );
  return `etcd-manager-ctl k8s undelete ${quoted.join(' ')}`;
}
