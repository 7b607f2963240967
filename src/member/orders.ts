import type { Order } from '../cluster/order.js';
import type { Peers } from '../cluster/peer.js';
import type { ClusterRecord } from '../cluster/record.js';
import { FIRST_WITH_DOWNGRADE_FLAG } from '../cluster/etcd-versions.js';
import { minorOf } from '../cluster/spec.js';
import type { DataWork } from './data-work.js';
import { startImportStep } from './import-steps.js';
import { confirmOthersServe } from './interruption.js';
import type { Jobs } from './jobs.js';
import type { LocalEtcd, MemberClient } from './local-etcd.js';
import { probeEtcd } from './probe.js';
import { readyData } from './ready-data.js';
import { startRestoreStep } from './restore-steps.js';
import type { LocalMember } from './local-member.js';
import { checkBinary, setDowngrade } from './versions.js';
import { carryOutUpkeep } from './upkeep-orders.js';
import { changed } from './void-order.js';

/** What carrying out an order may use. */
export interface OrderContext {
  name: string;
  local: LocalMember;
  etcd: LocalEtcd;
  jobs: Jobs;
  work: DataWork;
  peers: Peers;
  record: ClusterRecord | undefined;
}

/** Members of a new cluster probe each other as they start, and wait out a timeout on one that is half up. */
const LISTEN_WAIT_MS = 1500;
const CHANGE = { timeoutMs: 5000 };

/** The fence and the receiver's identity have been checked; each order checks the rest of what it relies on. */
export async function carryOut(order: Order, context: OrderContext): Promise<void> {
  const { local, etcd, record } = context;
  switch (order.kind) {
    case 'enter':
    case 'enter-staged':
      if (local.disk.holds !== 'nothing') throw changed('the disk is not blank');
      if (order.membership.token !== record?.token) throw changed("the token is not the record's");
      await local.enter(order.membership, { staged: order.kind === 'enter-staged' });
      return etcd.untilListening(LISTEN_WAIT_MS);
    case 'restore-step':
      return startRestoreStep(order, context);
    case 'import-step':
      return startImportStep(order.step, context);
    case 'admit-clients':
      if (record?.import && record.import.phase !== 'opening') throw changed('the import has not ended');
      if (!local.membership?.quarantined) return;
      await local.restart({ quarantined: false }, { inUnison: record?.import !== undefined });
      return etcd.untilListening(LISTEN_WAIT_MS);
    case 'shut-out-clients':
      if (record?.import?.phase !== 'closing') throw changed('the import has moved on');
      if (local.membership?.quarantined) return;
      await local.restart({ quarantined: true }, { inUnison: true });
      return etcd.untilListening(LISTEN_WAIT_MS);
    case 'leave':
      if ((await probeEtcd(etcd)).serving) throw changed('its etcd still serves');
      return local.setAside('it is no longer a member');
    case 'add-member':
      return addMember(await confirmedClient(etcd, order), order);
    case 'remove-member':
      return removeMember(await confirmedClient(etcd, order), order.id);
    case 'promote-member':
      return (await confirmedClient(etcd, order)).promoteMember(order.id, CHANGE);
    case 'update-member':
      return (await confirmedClient(etcd, order)).updateMember(order.id, order.peerUrls, CHANGE);
    case 'back-up':
      return context.jobs.start(order.jobId, async (controls) => ({
        name: await context.work.backUp(order.step, controls),
      }));
    case 'check-binary':
      return context.jobs.start(order.jobId, () => checkBinary(etcd, order.version));
    case 'ready-data':
      return readyData(order, await confirmedClient(etcd, order), context);
    case 'downgrade':
      if (order.jobId === undefined) return setDowngrade(etcd.client(), order.to);
      return context.jobs.start(order.jobId, () => setDowngrade(etcd.client(), order.to).then(() => ({})));
    case 'restart':
      if (order.onlyIfDown && (await probeEtcd(etcd)).serving) throw changed('its etcd serves again');
      await confirmOthersServe(order.others, context.peers);
      await local.passLeadership();
      return local.restart(order.etcdVersion ? { etcdVersion: order.etcdVersion } : {});
    case 'defragment':
    case 'hash':
    case 'disarm':
    case 'renew-certificates':
    case 'rotate-ca':
      return carryOutUpkeep(order, context);
    case 'move-leader':
      return etcd.client()?.moveLeader(order.to, CHANGE);
  }
}

/** No version of etcd joins while a downgrade is enabled. One that is still needed is enabled again after the join. */
async function addMember(client: MemberClient, order: Extract<Order, { kind: 'add-member' }>): Promise<void> {
  const { version } = await client.status(CHANGE);
  if (minorOf(version) >= FIRST_WITH_DOWNGRADE_FLAG) await setDowngrade(client, undefined);
  await client.addMember(order, CHANGE);
}

/**
 * etcd puts a commit on disk only with the next entry, and listing alarms makes one. Without it, a lone
 * survivor that is killed would go on waiting for the vote of the member that it removed.
 */
async function removeMember(client: MemberClient, id: bigint): Promise<void> {
  await client.removeMember(id, CHANGE);
  await client.alarms(CHANGE).catch(() => {});
}

/** The client of an etcd that has a quorum, and the members that the leader planned for. */
async function confirmedClient(
  etcd: LocalEtcd,
  { memberIds }: { memberIds: bigint[] },
): Promise<MemberClient> {
  const { serving, members = [] } = await probeEtcd(etcd);
  const client = etcd.client();
  if (!serving || !client) throw changed('its etcd has no quorum');
  if (members.length !== memberIds.length || members.some(({ id }) => !memberIds.includes(id))) {
    throw changed("etcd's members have changed");
  }
  return client;
}
