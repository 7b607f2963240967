import type { JobType } from '../cluster/jobs.js';
import type { Peers } from '../cluster/peer.js';
import { listOf } from '../cluster/phrases.js';
import type { ClusterRecord } from '../cluster/record.js';
import type { Clock } from '../runtime/clock.js';
import { ManagerError, refused } from '../runtime/errors.js';
import type { DataWork } from './data-work.js';
import type { Jobs, Work } from './jobs.js';
import type { LocalEtcd, MemberClient } from './local-etcd.js';
import type { LocalMember } from './local-member.js';
import { probeEtcd } from './probe.js';

/** What carrying out an order may use. */
export interface OrderContext {
  name: string;
  local: LocalMember;
  etcd: LocalEtcd;
  jobs: Jobs;
  work: DataWork;
  peers: Peers;
  record: ClusterRecord | undefined;
  clock: Clock;
}

/** How this daemon does one type of job. */
export interface JobRunner<Input = unknown, Result = unknown> {
  job: JobType<Input, Result>;
  /** Runs under the order's fence, and may refuse. The work that it returns then runs beside the daemon's loops. */
  begin(input: Input, context: OrderContext): Work<Result> | Promise<Work<Result>>;
}

export function runnerOf<Input, Result>(
  job: JobType<Input, Result>,
  begin: JobRunner<Input, NoInfer<Result>>['begin'],
): JobRunner {
  return { job, begin };
}

/** The refusal of an order whose grounds have changed since the leader looked. */
export function changed(how: string): ManagerError {
  return refused(`the order no longer applies: ${how}`);
}

/** Safety rule 5, at the receiver: another voter may have failed since the leader looked. */
export async function confirmOthersServe(others: string[], peers: Peers): Promise<void> {
  const reports = await Promise.allSettled(others.map(async (name) => peers.get(name).report()));
  const unfit = others.filter((_name, index) => {
    const answer = reports[index];
    return answer?.status !== 'fulfilled' || !answer.value.probe.serving || answer.value.busy;
  });
  if (unfit.length > 0) throw changed(`${listOf(unfit)} stopped serving`);
}

/** The client of an etcd that has a quorum, and the members that the leader planned for. */
export async function confirmedClient(
  etcd: LocalEtcd,
  { memberIds }: { memberIds: bigint[] },
): Promise<MemberClient> {
  const { serving, members = [] } = await probeEtcd(etcd);
  const client = etcd.client();
  if (!serving || !client) throw changed('its etcd has no quorum');
  if (members.length !== memberIds.length || members.some(({ id }) => !memberIds.includes(id)))
    throw changed("etcd's members have changed");
  return client;
}

export function clientOf(etcd: LocalEtcd): MemberClient {
  const client = etcd.client();
  if (!client) throw refused('its etcd is not running');
  return client;
}
