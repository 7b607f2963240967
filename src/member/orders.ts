import { importIn } from '../cluster/operations/import/state.js';
import type { Order } from '../cluster/order.js';
import { FIRST_WITH_DOWNGRADE_FLAG } from '../cluster/etcd-versions.js';
import { minorOf } from '../cluster/spec.js';
import { beginJob } from './job-runners.js';
import type { MemberClient } from './local-etcd.js';
import {
  changed,
  clientOf,
  confirmedClient,
  confirmOthersServe,
  type OrderContext,
} from './order-context.js';
import { probeEtcd } from './probe.js';
import { setDowngrade } from './versions.js';

/** Members of a new cluster probe each other as they start, and wait out a timeout on one that is half up. */
const LISTEN_WAIT_MS = 1500;
const WRITE_CALL = { timeoutMs: 5000 };

/** The fence and the receiver's identity have been checked; each order checks the rest of what it relies on. */
export async function carryOut(order: Order, context: OrderContext): Promise<void> {
  const { local, etcd, work, record } = context;
  switch (order.kind) {
    case 'enter':
    case 'enter-staged':
      if (local.disk.holds !== 'nothing') throw changed('the disk is not blank');
      if (order.membership.token !== record?.token) throw changed("the token is not the record's");
      await local.enter(order.membership, { staged: order.kind === 'enter-staged' });
      return etcd.untilListening(LISTEN_WAIT_MS);
    case 'start-job':
      return beginJob(order, context);
    case 'retire':
      if (!record?.retiredTokens.includes(local.membership?.token ?? ''))
        throw changed('its data is not of an earlier epoch');
      return local.setAside(`the cluster has moved on to epoch ${record.epoch}`);
    case 'admit-clients':
      if ((importIn(record)?.phase ?? 'opening') !== 'opening') throw changed('the import has not ended');
      if (!local.membership?.quarantined) return;
      await local.restart({ quarantined: false }, { inUnison: importIn(record) !== undefined });
      return etcd.untilListening(LISTEN_WAIT_MS);
    case 'shut-out-clients':
      if (importIn(record)?.phase !== 'closing') throw changed('the import is no longer at that step');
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
      return (await confirmedClient(etcd, order)).promoteMember(order.id, WRITE_CALL);
    case 'update-member':
      if (order.onlyIfReached) await etcd.reach(order.peerUrls);
      return (await confirmedClient(etcd, order)).updateMember(order.id, order.peerUrls, WRITE_CALL);
    case 'downgrade':
      return setDowngrade(etcd.client(), order.to);
    case 'restart':
      if (order.onlyIfDown && (await probeEtcd(etcd)).serving) throw changed('its etcd serves again');
      await confirmOthersServe(order.others, context.peers);
      await local.passLeadership();
      return local.restart(order.etcdVersion ? { etcdVersion: order.etcdVersion } : {});
    case 'disarm':
      for (const alarm of order.alarms) await clientOf(etcd).disarm(alarm);
      return;
    case 'renew-certificates':
      return work.upkeep.renewCertificates();
    case 'rotate-ca':
      return work.upkeep.rotateAuthorities(order.rotationId, order.change);
    case 'move-leader':
      return etcd.client()?.moveLeader(order.to, WRITE_CALL);
  }
}

/** No version of etcd joins while a downgrade is enabled. One that is still needed is enabled again after the join. */
async function addMember(client: MemberClient, order: Extract<Order, { kind: 'add-member' }>): Promise<void> {
  const { version } = await client.status(WRITE_CALL);
  if (minorOf(version) >= FIRST_WITH_DOWNGRADE_FLAG) await setDowngrade(client, undefined);
  await client.addMember(order, WRITE_CALL);
}

/**
 * etcd puts a commit on disk only with the next entry, and listing alarms makes one. Without it, a lone
 * survivor that is killed would go on waiting for the vote of the member that it removed.
 */
async function removeMember(client: MemberClient, id: bigint): Promise<void> {
  await client.removeMember(id, WRITE_CALL);
  await client.alarms(WRITE_CALL).catch(() => {});
}
