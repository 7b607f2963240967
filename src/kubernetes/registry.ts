/** Where an object lies under the API server's `--etcd-prefix`. */
export interface ObjectPlace {
  /** Its resource's part of the key, such as `pods`, `services/specs` or `example.com/widgets`. */
  folder: string;
  /** Empty for an object that belongs to none. */
  namespace: string;
  name: string;
}

export const DEFAULT_ROOT = '/registry';

/** The API server's own bookkeeping, which no API shows. */
const NOT_OBJECTS = ['masterleases', 'peerserverleases', 'ranges'];

/** The layout of one Kubernetes cluster's keys. */
export class Registry {
  /** With a slash at its end. */
  readonly prefix: string;

  constructor(root = '') {
    this.prefix = `/${root || DEFAULT_ROOT}/`.replace(/\/+/g, '/');
  }

  keyOf({ folder, namespace, name }: ObjectPlace): string {
    return this.prefixOf(folder, namespace) + name;
  }

  /** It ends in a slash, so `shop` never covers `shop-test`. */
  prefixOf(folder: string, namespace = ''): string {
    return `${this.prefix}${folder}/${namespace && `${namespace}/`}`;
  }

  /** Undefined for a key that is no object's. */
  placeOf(key: Buffer | string): ObjectPlace | undefined {
    const text = key.toString();
    const folder = this.folderOf(text);
    if (folder === undefined || NOT_OBJECTS.includes(folder)) return undefined;
    const [first, second, ...more] = text.slice(this.prefix.length + folder.length + 1).split('/');
    if (!first || second === '' || more.length > 0) return undefined;
    return second ? { folder, namespace: first, name: second } : { folder, namespace: '', name: first };
  }

  folderOf(key: string): string | undefined {
    if (!key.startsWith(this.prefix)) return undefined;
    // A dot marks a group.
    return /^(?:services\/|[^/.]*\.[^/]*\/)?[^/]+(?=\/)/.exec(key.slice(this.prefix.length))?.[0];
  }
}
