import { keyEntries, type KeyView } from '../snapshot/keys.js';
import { Registry } from './registry.js';
import { resourceName } from './resources.js';

/** So that a day's worth of Events is counted in little memory. */
const MOST_COUNTED_KEYS = 50_000;
const OTHER_KEYS = '(other keys)';

export interface Share {
  name: string;
  /** Of objects, or of writes. */
  count: number;
  sizeBytes: number;
}

/** Sums sizes and counts by name. */
export class Tally {
  readonly #shares = new Map<string, Share>();

  constructor(
    private readonly by: 'count' | 'sizeBytes',
    private readonly mostNames = MOST_COUNTED_KEYS,
  ) {}

  /** With too many names the smaller half is forgotten, so the sum of one that comes again is then too low. */
  add(name: string, sizeBytes: number): void {
    const share = this.#shares.get(name) ?? { name, count: 0, sizeBytes: 0 };
    share.count++;
    share.sizeBytes += sizeBytes;
    if (this.#shares.set(name, share).size <= this.mostNames) return;
    for (const { name } of this.largest().slice(this.mostNames / 2)) this.#shares.delete(name);
  }

  largest(limit = Infinity): Share[] {
    return [...this.#shares.values()]
      .sort((a, b) => b[this.by] - a[this.by] || (a.name < b.name ? -1 : 1))
      .slice(0, limit);
  }
}

/** Keys and values, summed in each way that `k8s top` shows. */
export class Usage {
  readonly total = { count: 0, sizeBytes: 0 };
  readonly resources: Tally;
  readonly namespaces: Tally;
  /** By key. Keys that are no objects are among them. */
  readonly objects: Tally;
  readonly #names = new Map<string | undefined, string>([[undefined, OTHER_KEYS]]);

  constructor(
    private readonly registry: Registry,
    by: 'count' | 'sizeBytes',
    /** Counts nothing outside this one. */
    private readonly namespace = '',
  ) {
    this.resources = new Tally(by);
    this.namespaces = new Tally(by);
    // A key is stored once, so forgetting the small ones loses nothing.
    this.objects = new Tally(by, by === 'sizeBytes' ? 4000 : undefined);
  }

  add(key: Buffer, value: Buffer | undefined): void {
    const text = key.toString();
    const { folder, namespace } = this.registry.placeOf(text) ?? {};
    if (this.namespace && namespace !== this.namespace) return;
    const sizeBytes = key.length + (value?.length ?? 0);
    if (folder && !this.#names.has(folder)) this.#names.set(folder, resourceName(folder));
    this.total.count++;
    this.total.sizeBytes += sizeBytes;
    this.resources.add(this.#names.get(folder) ?? OTHER_KEYS, sizeBytes);
    if (namespace) this.namespaces.add(namespace, sizeBytes);
    this.objects.add(text, sizeBytes);
  }
}

export async function storedUsage(
  view: KeyView,
  registry: Registry,
  { namespace, signal }: { namespace?: string; signal?: AbortSignal | undefined } = {},
): Promise<Usage> {
  const usage = new Usage(registry, 'sizeBytes', namespace);
  for await (const { key, value } of keyEntries(view, { signal })) usage.add(key, value);
  return usage;
}

/** Undefined unless Kubernetes' objects are what fills the database. */
export async function largestResource(view: KeyView): Promise<Pick<Share, 'name' | 'sizeBytes'> | undefined> {
  const [largest] = (await storedUsage(view, new Registry())).resources.largest(1);
  return largest && largest.name !== OTHER_KEYS
    ? { name: largest.name, sizeBytes: largest.sizeBytes }
    : undefined;
}
