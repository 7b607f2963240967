// The changes of a daemon's settings that no order of restarts could carry out safely.
import { readlink } from 'node:fs/promises';
import path from 'node:path';
import type { Membership, MemberUrls } from '../cluster/membership.js';
import type { ClusterRecord } from '../cluster/record.js';
import type { EtcdLaunch } from '../etcd/launch.js';
import { HASH_MARK } from '../etcd/member-process.js';
import { placeOf } from '../etcd/peer-port.js';
import { findEtcds } from '../etcd/processes.js';
import { listenersOf, localUrls } from '../etcd/settings.js';
import { invalid } from '../runtime/errors.js';
import { storedPeerUrls } from './peer-urls.js';

/** etcd takes its id from its data, and would announce that member under the other one's name. */
export function refuseChangedName(name: string, diskId: string, voters: ClusterRecord['voters']): void {
  const seats = voters.filter((seat) => seat.diskId === diskId);
  const [owner] = seats;
  if (!owner || seats.some((seat) => seat.name === name)) return;
  throw invalid(
    `this volume holds the data of ${owner.name}, not of ${name}`,
    `a member's name cannot change. Call this daemon ${owner.name} again, or give it the volume of ${name} or a blank one`,
  );
}

export function refuseChangedPeerUrls(flags: MemberUrls, membership: Membership, name: string): void {
  const stored = storedPeerUrls(membership, name);
  const hasTls = (urls: string[]): boolean => urls.some((url) => url.startsWith('https:'));
  if (stored.length > 0 && hasTls(stored) !== hasTls(flags.peer)) {
    throw invalid(
      `--etcd-insecure cannot change: the other members call ${name} at ${stored.join(', ')}`,
      `${hasTls(stored) ? 'leave it out' : 'put it back'}. To change it, restore or import into new hosts that have the other setting`,
    );
  }
  const taken = [...flags.client, ...flags.quarantine].map((url) => placeOf(url).port);
  const port = stored.map((url) => placeOf(url).port).find((each) => taken.includes(each));
  if (port === undefined) return;
  throw invalid(
    `port ${port} cannot serve clients yet: the other members call ${name} there`,
    'change --peer-urls first, and the client URLs once status shows nothing pending',
  );
}

/** A blank disk is proof of lost data. It proves nothing while the member's etcd runs on from another place. */
export async function refuseOtherVolume(
  { name, peerUrls, listenAddress }: Pick<EtcdLaunch, 'name' | 'peerUrls' | 'listenAddress'>,
  dataRoot: string,
): Promise<void> {
  const [url] = localUrls(peerUrls, listenAddress);
  const networkOf = (pid: number): Promise<string> => readlink(`/proc/${pid}/ns/net`).catch(() => `${pid}`);
  for (const { pid, dataDir, env } of await findEtcds()) {
    if (!env[HASH_MARK] || listenersOf(env).peer !== url || path.dirname(dataDir) === path.resolve(dataRoot))
      continue;
    if ((await networkOf(pid)) !== (await networkOf(process.pid))) continue;
    throw invalid(
      `an etcd (pid ${pid}) runs on ${name}'s peer port with its data in ${dataDir}, not under ${dataRoot}`,
      "put --data-dir or the volume's options back. To move the data, stop the daemon with its etcd (SIGTERM) and move the whole directory first",
    );
  }
}
