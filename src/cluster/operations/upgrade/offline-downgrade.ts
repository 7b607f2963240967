import { conditionsOf } from '../../condition.js';
import { drop } from '../actions.js';
import { beginOfflineCopy } from '../restore/offline-copy.js';
import { unhealthyVoters, type Cluster, type Roster } from '../../roster.js';
import { minorOf } from '../../spec.js';
import { act, both, wait, waitIfRefused, type Verdict } from '../../verdict.js';
import { readyData } from './readiness.js';
import type { Leg } from './route.js';
import { failUpgrade, failedUpgradeOf } from './rollback.js';
import { holdForAgreement } from '../turn.js';
import type { Upgrade } from './state.js';

/** Hands the change over to a copy of the data, under the same id, so that its outcome is the copy's. */
export function copyOffline(cluster: Cluster, roster: Roster, upgrade: Upgrade, hop: Leg): Verdict {
  // Nobody who cancels expects an outage.
  if (upgrade.cancelled)
    return failUpgrade(
      cluster,
      upgrade,
      `no member is left on 3.${minorOf(upgrade.to)}, so going back takes an outage`,
      [],
    );
  const down = unhealthyVoters(roster);
  if (down.length > 0) return wait(`the copy needs every voter; ${conditionsOf(cluster.daemons, down)}`);
  return (
    holdForAgreement(cluster, roster, 'the copy') ??
    readyData(cluster, roster, upgrade, hop) ??
    waitIfRefused('the copy', () => beginCopy(cluster, upgrade))
  );
}

function beginCopy(cluster: Cluster, upgrade: Upgrade): Verdict {
  const { id, to } = upgrade;
  const { action, summary } = beginOfflineCopy(cluster, { etcdVersion: cluster.spec.etcdVersion, id });
  // A copy that fails or is cancelled must not start again by itself.
  const failedUpgrade = failedUpgradeOf(cluster, upgrade, 'the copy did not finish', [
    '`etcd-manager-ctl history` says why',
  ]);
  return act(
    both(action, drop(upgrade), { record: { failedUpgrade }, by: upgrade.by }),
    `etcd cannot roll back to 3.${minorOf(to)}, so clients are shut out to ${summary}`,
  );
}
