import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import type { Announcement } from '../../options/host-registry.js';
import {
  type ClusterStatus,
  type MemberStatus,
  StatusServiceService,
} from '../../generated/etcdmanager/v1/status.js';
import { sameAddress } from '../../network/discovery.js';
import { withDeadline } from '../../runtime/deadline.js';
import { formatDuration } from '../../runtime/duration.js';
import { ManagerError, messageOf } from '../../runtime/errors.js';
import type { Context } from '../context.js';
import type { CheckResult } from './findings.js';

const CALL = { timeoutMs: 5000 };
/** Where etcd begins to warn of a peer's clock. */
const SKEW_LIMIT_MS = 1000;

export interface ClockReading {
  name: string;
  /** Ahead of this host's clock, give or take `doubtMs`. */
  aheadMs: number;
  doubtMs: number;
}

export async function checkDaemon(context: Context): Promise<CheckResult<ClusterStatus>> {
  const status = await (await context.daemon()).status();
  const { health, summary, waitingFor, warnings, advice } = status;
  const detail = [`${health}: ${summary}`, waitingFor && `waiting: ${waitingFor}`, ...warnings]
    .filter(Boolean)
    .join('; ');
  if (health === 'healthy' && warnings.length === 0) return { detail, gives: status };
  const steps = advice.filter((step) => !step.includes('doctor') && !step.startsWith('or ')).join('; ');
  return {
    detail,
    fix: steps || 'fix what the other checks find, and see etcd-manager-ctl status',
    gives: status,
  };
}

/** Calls every daemon from this host, which the leader's view of them does not show. */
export async function checkPeers(
  context: Context,
  members: MemberStatus[],
): Promise<CheckResult<ClockReading[]>> {
  const faults: string[] = [];
  const readings = await Promise.all(
    members.map(({ name, endpoint }) =>
      readClock(context, name, endpoint).catch((error: unknown) => {
        faults.push(`${name}: ${messageOf(error)}`);
        return [];
      }),
    ),
  );
  if (faults.length > 0) throw new ManagerError('unavailable', faults.sort().join('; '));
  return {
    detail: `this host reaches ${members.map(({ name }) => name).join(', ')}`,
    gives: readings.flat(),
  };
}

async function readClock(context: Context, name: string, endpoint: string): Promise<ClockReading> {
  if (!endpoint) throw new ManagerError('unavailable', 'it does not answer its peers');
  const daemon = await context.connect(endpoint);
  try {
    // The first call pays for the connection.
    await daemon.channel.call(StatusServiceService.getTime, {}, CALL);
    const sentMs = Date.now();
    const { time } = await daemon.channel.call(StatusServiceService.getTime, {}, CALL);
    const doubtMs = (Date.now() - sentMs) / 2;
    return { name, aheadMs: Date.parse(time) - sentMs - doubtMs, doubtMs };
  } finally {
    daemon.close();
  }
}

export function checkClocks(readings: ClockReading[]): CheckResult {
  const skewed = readings
    .filter(({ aheadMs, doubtMs }) => Math.abs(aheadMs) - doubtMs > SKEW_LIMIT_MS)
    .map(
      ({ name, aheadMs }) =>
        `${name} is ${formatDuration(Math.abs(aheadMs))} ${aheadMs > 0 ? 'ahead of' : 'behind'} this host`,
    );
  if (skewed.length === 0)
    return { detail: `all are within ${formatDuration(SKEW_LIMIT_MS)} of this host's` };
  return { detail: skewed.join('; '), fix: 'run chrony or systemd-timesyncd on every host' };
}

/** Each member's name must lead to its daemon's address and to no other. */
export async function checkNames(
  { dnsSuffix, route53ZoneId: zoneId, hostsFile }: Announcement,
  members: MemberStatus[],
  env: NodeJS.ProcessEnv,
): Promise<CheckResult> {
  if (!dnsSuffix) return { detail: 'members are reached by address, since there is no --dns-suffix' };
  const records = members
    .map(({ name, endpoint }) => ({
      host: `${name}.${dnsSuffix}`,
      address: endpoint.replace(/^\[|\]?:\d+$/g, ''),
    }))
    .filter(({ address }) => isIP(address));
  const faults = await Promise.all(
    records.map(async ({ host, address }) => {
      const found = (await lookup(host, { all: true }).catch(() => [])).map((each) => each.address);
      if (found.length === 0) return `${host} does not resolve`;
      return found.every((each) => sameAddress(each, address))
        ? []
        : `${host} gives ${found.join(' and ')}, not ${address}`;
    }),
  );
  if (faults.flat().length > 0) {
    throw new ManagerError('failed', faults.flat().join('; '), {
      hint: `let the daemon write ${hostsFile ?? 'the hosts file'}, and take other lines for these names out of it`,
    });
  }
  const detail = `${records.map(({ host }) => host).join(', ')} resolve`;
  if (!zoneId) return { detail };
  const { isPublished } = await import('../../clouds/aws/route53.js');
  const stale = [];
  for (const record of records) {
    const ask = (signal: AbortSignal): Promise<boolean> => isPublished(env, { zoneId, ...record }, signal);
    if (!(await withDeadline(CALL.timeoutMs, undefined, ask, 'Route 53 did not answer')))
      stale.push(record.host);
  }
  if (stale.length === 0) return { detail: `${detail}, and Route 53 agrees` };
  return {
    detail: `Route 53 is out of date for ${stale.join(', ')}`,
    fix: "etcd-manager-ctl status names what stops that member's daemon; else restart it with SIGUSR2",
  };
}
