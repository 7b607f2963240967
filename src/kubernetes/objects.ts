import { endOfPrefix, firstKey, getKey, keyEntries, type KeyEntry, type KeyView } from '../snapshot/keys.js';
import type { ObjectPlace, Registry } from './registry.js';
import { BUILT_IN, CRDS, customResource, matchResource, type Resource } from './resources.js';
import { objectOf } from './stored-value.js';

export type StoredObject = ObjectPlace & KeyEntry;

/** Kubernetes' objects in a backup, a moment or the running cluster. */
export class Objects {
  #customResources: Promise<Resource[]> | undefined;

  constructor(
    readonly view: KeyView,
    readonly registry: Registry,
    readonly signal?: AbortSignal,
  ) {}

  async get({ folder, namespace, name }: ObjectPlace): Promise<StoredObject | undefined> {
    const entry = await getKey(this.view, this.registry.keyOf({ folder, namespace, name }));
    return entry && { folder, namespace, name, ...entry };
  }

  /** With no namespace, those of all. */
  async *list(folder: string, namespace = ''): AsyncGenerator<StoredObject> {
    const prefix = this.registry.prefixOf(folder, namespace);
    for await (const entry of keyEntries(this.view, { prefix, signal: this.signal })) {
      const place = this.registry.placeOf(entry.key);
      if (place) yield { ...place, ...entry };
    }
  }

  /** Each folder that holds a key, found with one short read for each. */
  async folders(): Promise<string[]> {
    const root = Buffer.from(this.registry.prefix);
    const folders: string[] = [];
    for (let from: Buffer = root, key; (key = await firstKey(this.view, from, endOfPrefix(root)));) {
      this.signal?.throwIfAborted();
      const folder = this.registry.folderOf(key.toString());
      const prefix = Buffer.from(this.registry.prefixOf(folder ?? ''));
      const isInFolder = folder !== undefined && prefix.equals(key.subarray(0, prefix.length));
      if (isInFolder) folders.push(folder);
      from = isInFolder ? endOfPrefix(prefix) : Buffer.concat([key, Buffer.from([0])]);
    }
    return folders;
  }

  customResources(): Promise<Resource[]> {
    return (this.#customResources ??= (async () => {
      const resources: Resource[] = [];
      for await (const { name, value } of this.list(CRDS))
        resources.push(customResource(name, objectOf(value)));
      return resources;
    })());
  }

  /** A resource that is newer than our table, or whose CRD is gone, is still found by its plural. */
  async resource(word: string): Promise<Resource | undefined> {
    const known = matchResource(word, BUILT_IN) ?? matchResource(word, await this.customResources());
    if (known) return known;
    const folder = word
      .trim()
      .toLowerCase()
      .replace(/^([^.]+)\.(.+)$/, '$2/$1');
    for await (const { namespace } of this.list(folder))
      return { folder, plural: word, group: '', kind: '', aliases: [], namespaced: namespace !== '' };
    return undefined;
  }
}
