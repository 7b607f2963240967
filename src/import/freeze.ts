import type { EtcdAlarm } from '../cluster/etcd-facts.js';
import { minorOf } from '../cluster/spec.js';
import { refused } from '../runtime/errors.js';
import type { Source } from './source.js';

/**
 * CORRUPT stops every write and lease expiry, which NOSPACE does not. The id is no member's: it spells "IMPORT!!",
 * and `etcdctl alarm list` shows it as 5281966239589343521.
 */
export const FREEZE: EtcdAlarm = { memberId: 0x494d504f52542121n, type: 'CORRUPT' };

export function isFreeze({ memberId, type }: EtcdAlarm): boolean {
  return memberId === FREEZE.memberId && type === FREEZE.type;
}

/**
 * Makes the source refuse writes, and returns its last revision. A freeze never ends by itself, so record the intent
 * before this call. Repeating it is harmless.
 */
export function freezeSource(source: Source, signal?: AbortSignal): Promise<bigint> {
  const hint = "stop the source's clients instead, and cut over without --freeze";
  return source.use(async (client) => {
    const [version, alarms] = await Promise.all([
      client.clusterVersion({ signal }),
      client.alarms({ signal }),
    ]);
    if (minorOf(version) < 3) {
      throw refused(`the source runs as etcd ${version}, and only 3.3 or later can be frozen`, hint);
    }
    // Disarming either of two alarms lifts both restrictions.
    const other = alarms.find((alarm) => !isFreeze(alarm));
    if (other) throw refused(`the source's ${other.type} alarm is already raised`, hint);
    await client.raiseAlarm(FREEZE, { signal });
    return client.linearizableRevision({ signal });
  }, signal);
}

/** Clears our alarm and no other. It does nothing to a source that is not frozen. */
export function unfreezeSource(source: Source, signal?: AbortSignal): Promise<void> {
  return source.use(async (client) => {
    if ((await client.alarms({ signal })).some(isFreeze)) await client.disarm(FREEZE, { signal });
  }, signal);
}
