import type { Cluster, Roster } from '../roster.js';
import type { Verdict } from '../verdict.js';
import type { Upgrade } from './change.js';
import { failUpgrade } from './setback.js';

export function copyOffline(cluster: Cluster, _roster: Roster, upgrade: Upgrade): Verdict {
  return failUpgrade(cluster, upgrade, `etcd ${upgrade.to} cannot read the data of ${upgrade.from}`, []);
}
