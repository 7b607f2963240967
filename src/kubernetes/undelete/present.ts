import { keyNames } from '../../snapshot/keys.js';
import { listAt, objectAt, textAt, valueAt, type JsonObject } from '../json.js';
import type { Objects } from '../objects.js';
import type { ObjectPlace } from '../registry.js';
import { describePlace, SERVICES } from '../resources.js';
import { encryptionKeyOf, objectOf, type EncryptionKey } from '../stored-value.js';

/** How an EncryptionConfiguration names no encryption. */
export const NO_KEY = 'identity';

export interface PresentObject {
  /** Empty where the value is encrypted. */
  uid: string;
  isTerminating: boolean;
  spec: JsonObject;
}

/** The running cluster at one revision, as the planner asks about it. Each thing is read once. */
export class Present {
  readonly #known = new Map<string, Promise<unknown>>();

  constructor(private readonly live: Objects) {}

  async has(place: ObjectPlace): Promise<boolean> {
    const { view, registry, signal } = this.live;
    const prefix = registry.prefixOf(place.folder, place.namespace);
    const keys = await this.#once(`keys ${prefix}`, async () => {
      const found = new Set<string>();
      for await (const page of keyNames(view, { prefix, signal }))
        for (const key of page) found.add(key.toString());
      return found;
    });
    return keys.has(registry.keyOf(place));
  }

  get(place: ObjectPlace): Promise<PresentObject | undefined> {
    return this.#once(`object ${this.live.registry.keyOf(place)}`, async () => {
      const found = await this.live.get(place);
      const object = found && objectOf(found.value);
      const isTerminating = textAt(object, 'metadata', 'deletionTimestamp') !== '';
      return (
        found && { uid: textAt(object, 'metadata', 'uid'), isTerminating, spec: objectAt(object, 'spec') }
      );
    });
  }

  /** By `keyIdOf`. kube-apiserver has its keys for each resource, so another resource's prove nothing. */
  keysInUse(folder: string): Promise<Set<string>> {
    return this.#once(`encryption ${folder}`, async () => {
      const ids = new Set<string>();
      for await (const { value } of this.live.list(folder)) ids.add(keyIdOf(encryptionKeyOf(value)));
      return ids;
    });
  }

  /** The Services that hold each of `addressesOf`. */
  addressHolders(): Promise<Map<string, string[]>> {
    return this.#once('addresses', async () => {
      const holders = new Map<string, string[]>();
      for await (const service of this.live.list(SERVICES)) {
        for (const address of addressesOf(objectAt(objectOf(service.value), 'spec')))
          holders.set(address, [...(holders.get(address) ?? []), describePlace(service)]);
      }
      return holders;
    });
  }

  #once<T>(name: string, read: () => Promise<T>): Promise<T> {
    if (!this.#known.has(name)) this.#known.set(name, read());
    return this.#known.get(name) as Promise<T>;
  }
}

export function keyIdOf(key: EncryptionKey | undefined): string {
  return key ? `${key.provider}:${key.version}:${key.name}` : NO_KEY;
}

/** What no two Services may share, such as `cluster IP 10.0.0.7` and `node port 30080`. */
export function addressesOf(spec: JsonObject): string[] {
  const ips = [textAt(spec, 'clusterIP'), ...listAt(spec, 'clusterIPs').map((ip) => textAt(ip))];
  const ports = [...listAt(spec, 'ports').map((port) => valueAt(port, 'nodePort')), spec.healthCheckNodePort];
  return [
    ...new Set([
      ...ips.filter((ip) => ip && ip !== 'None').map((ip) => `cluster IP ${ip}`),
      ...ports.flatMap((port) => (typeof port === 'number' && port > 0 ? `node port ${port}` : [])),
    ]),
  ];
}
