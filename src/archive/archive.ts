import type { KeyState } from '../cluster/key-state.js';
import { type Lineage, lineageOf } from '../cluster/lineage.js';
import type { ClusterRecord } from '../cluster/record.js';
import { refused } from '../runtime/errors.js';
import type { ObjectStore, StoreCall } from '../store/object-store.js';
import type { Keyring } from './encryption/keys.js';

/** The calls that an archive makes. Nothing here has a version to compare, so any object store will do. */
export interface Objects extends Pick<
  ObjectStore,
  'url' | 'download' | 'upload' | 'list' | 'listFolders' | 'delete' | 'sweepUnfinished'
> {
  get(key: string, call?: StoreCall): Promise<{ body: Buffer } | undefined>;
  /** Only what chooses a new name passes the condition. A copy keeps its name, so a mirror never gets one. */
  put(
    key: string,
    body: Buffer | string,
    call?: StoreCall & { condition?: { ifAbsent: true } },
  ): Promise<unknown>;
}

/** What is known of the cluster that an archive belongs to, apart from the archive itself. */
export interface Owner {
  clusterName?: string | undefined;
  lineage?: Lineage | undefined;
  keys?: KeyState | undefined;
  /** This host is part of that cluster. Otherwise all this may come from a record that anyone could have written. */
  isMember: boolean;
}

export function ownerFrom(
  record: ClusterRecord | undefined,
  clusterName: string | undefined,
  isMember: boolean,
): Owner {
  const lineage = record && lineageOf(record);
  return { clusterName: clusterName ?? record?.clusterName, lineage, keys: record?.backupKeys, isMember };
}

interface Setting {
  /** It must be named, so that a bare store never passes for an archive that has no key. */
  keyring: Keyring | undefined;
  /** Asked anew each time, since the record changes. */
  owner?: (() => Owner) | undefined;
  /** Where readers turn for what is damaged or missing here. */
  mirror?: Archive | undefined;
}

/**
 * Where the backups and the journal are kept. An object is written once, and is then read, listed and deleted.
 * Its calls move stored bytes; `encryption/` turns content into those bytes and back.
 */
export type Archive = Objects & Setting;

export function archiveIn(objects: Objects, { keyring, owner, mirror }: Setting): Archive {
  return {
    keyring,
    owner,
    mirror,
    url: objects.url,
    get: (key, call) => objects.get(key, call),
    put: (key, body, call) => objects.put(key, body, call),
    download: (key, call) => objects.download(key, call),
    upload: (key, body, call) => objects.upload(key, body, call),
    list: (prefix, call) => objects.list(prefix, call),
    listFolders: (prefix, call) => objects.listFolders(prefix, call),
    delete: (keys, call) => objects.delete(keys, call),
    sweepUnfinished: (beforeMs, call) => objects.sweepUnfinished(beforeMs, call),
  };
}

/** For a look at the descriptions alone. Nothing that is encrypted can be opened through it. */
export function keyless(objects: Objects): Archive {
  return readOnly(archiveIn(objects, { keyring: undefined }));
}

/** For work that judges one store by its own contents, such as retention and the drill. */
export function withoutMirror(store: Archive): Archive {
  return store.mirror ? { ...store, mirror: undefined } : store;
}

/** Another cluster's archive. Not even a backup that turns out to be damaged is marked there. */
export function readOnly(store: Archive): Archive {
  const refuse = (): Promise<never> =>
    Promise.reject(refused(`${store.url} is only read, and never written to`));
  return { ...archiveIn(store, store), put: refuse, upload: refuse, delete: refuse, sweepUnfinished: refuse };
}
