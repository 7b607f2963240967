import type { V2Remains } from '../../../src/snapshot/v2-remains.js';
import type { EtcdFiles, StoredMembers } from '../../../src/member/etcd-files.js';
import { ManagerError } from '../../../src/runtime/errors.js';
import type { EtcdData } from '../etcd/data.js';
import type { Host } from '../host.js';
import type { Life } from './life.js';
import { diskOf } from './volume.js';

/** No simulated client uses the v2 API, so the only v2 requests are etcd's own. */
export class SimulatedFiles implements EtcdFiles {
  readonly servesV2 = false;

  constructor(
    private readonly host: Host,
    private readonly life: Life,
  ) {}

  storedMembers(token: string): Promise<StoredMembers> {
    return this.#read(token, 250, ({ head: { members, removed }, misstored = [] }) => ({
      members: members.map((member) => (misstored.includes(member.id) ? { ...member, name: '' } : member)),
      removed,
    }));
  }

  v2Remains(token: string): Promise<V2Remains> {
    return this.#read(token, 100, ({ head: { v2RequestAt, snapshotAt } }) => ({
      snapshotIndex: BigInt(snapshotAt),
      lastRequest: v2RequestAt > snapshotAt ? BigInt(v2RequestAt) : undefined,
      lastClientRequest: undefined,
      names: [],
    }));
  }

  snapshotIndex(token: string): Promise<bigint> {
    return this.#read(token, 20, ({ head }) => BigInt(head.snapshotAt));
  }

  #read<T>(token: string, forMs: number, read: (data: EtcdData) => T): Promise<T> {
    return this.life.later(forMs, () => {
      const { data } = diskOf(this.host);
      if (data?.token !== token) throw new ManagerError('not-found', `its volume holds no data of ${token}`);
      return read(data);
    });
  }
}
