import type { KeyObject } from 'node:crypto';
import { newRsaKey, readKey } from './pem.js';

/** An RSA key costs more than the rest of a daemon's start, so it reuses what it finds and makes at most two. */
export class LeafKeys {
  #own: Promise<KeyObject> | undefined;
  #etcd: Promise<KeyObject> | undefined;

  constructor(private readonly etcdUsesTls: boolean) {}

  /** The key of the daemon's own certificates. The first call settles it. */
  own(file: string | undefined): Promise<KeyObject> {
    return (this.#own ??= this.#findOwn(file));
  }

  /** The key in the file, or else one to write there. */
  async forEtcd(file: string): Promise<{ key: KeyObject; onDisk: boolean }> {
    const found = await reusable(file);
    if (!found) return { key: await (this.#etcd ??= newRsaKey()), onDisk: false };
    this.#etcd ??= Promise.resolve(found);
    return { key: found, onDisk: true };
  }

  async #findOwn(file: string | undefined): Promise<KeyObject> {
    const found = file === undefined ? undefined : await reusable(file);
    if (found) return found;
    const key = await newRsaKey();
    // A host with no key of its own is likely to need etcd's soon. It is made while the daemons elect.
    if (this.etcdUsesTls) (this.#etcd ??= newRsaKey()).catch(() => (this.#etcd = undefined));
    return key;
  }
}

/** A leaf's key is worth nothing in itself, so a damaged or weak one is simply replaced. */
async function reusable(file: string): Promise<KeyObject | undefined> {
  const key = await readKey(file).catch(() => undefined);
  const bits = key?.asymmetricKeyDetails?.modulusLength ?? 0;
  return key?.asymmetricKeyType === 'rsa' && bits >= 2048 ? key : undefined;
}
