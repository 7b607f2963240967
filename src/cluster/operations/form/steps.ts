import { awaitSameKey } from '../../backup-keys.js';
import { conditionsOf, hasBinary, installAdvice } from '../../condition.js';
import { drop, keep, newEntry } from '../actions.js';
import { importInstead } from '../import/birth.js';
import { valueOf } from '../../known.js';
import { reportOf, reportsOf, type Observation } from '../../observation.js';
import { respectMirror } from '../../mirror-rules.js';
import { countOf, listOf, namesOf } from '../../phrases.js';
import { firstRecord } from '../../record.js';
import { diskIdOf } from '../../report.js';
import type { Cluster } from '../../roster.js';
import { specProblem } from '../../spec.js';
import { act, pass, wait, type Verdict } from '../../verdict.js';
import type { OperationKind } from '../kind.js';
import { formSchema, type FormOperation } from './state.js';

export const FORM: OperationKind<FormOperation> = {
  kind: 'form',
  schema: formSchema,
  scope: 'cluster',
  steps: { beforeRepair: continueFormation },
  progress: ({ founders }) => ({
    phase: 'forming',
    description: `forming a cluster of ${listOf(founders)}`,
    cancellable: false,
    outage: 'the cluster is forming',
  }),
};

const NEW_PREFIX = 'or, to start empty, give every daemon a new --backup-store prefix';

/** Safety rule 2: with no record, the members that this daemon has not heard of may be the cluster. */
export function awaitExpected({ record, expectedDoubt }: Observation): Verdict {
  if (record || expectedDoubt === undefined) return pass;
  return wait(
    `the members are unknown until the cloud has listed their volumes: ${expectedDoubt}`,
    'run `etcd-manager-ctl doctor`, or name every daemon in --peers',
  );
}

/** Safety rule 3: a marker or a backup shows that a cluster existed, whatever the disks say. */
export function respectEarlierCluster(cluster: Observation): Verdict {
  const { store } = cluster;
  const { newestBackup, marker } = store;
  if (newestBackup.is === 'unknown')
    return wait(`the backups in ${store.url} cannot be listed: ${newestBackup.reason}`);
  if (newestBackup.is === 'yes') {
    return wait(
      `no member with data answers, but the store holds backups of a cluster; the newest is ${newestBackup.value}`,
      `run \`etcd-manager-ctl restore latest\`, which adds the journal's writes, or \`restore ${newestBackup.value}\``,
      NEW_PREFIX,
    );
  }
  if (marker.is === 'no') return respectMirror(cluster);
  return wait(
    'no member with data answers and there is no backup, but control/etcd-cluster-created shows that a cluster existed',
    "bring the members' volumes back",
    NEW_PREFIX,
  );
}

/** Safety rule 3: every expected daemon, not a majority, must answer that its volume is blank. */
export function beginFormation(cluster: Observation): Verdict {
  const { store, expectedNames, freshToken } = cluster;
  if (store.spec.is === 'unknown') return wait(store.spec.reason);
  const configure = `run \`etcd-manager-ctl configure-cluster --backup-store ${store.url} --member-count N --etcd-version V\``;
  if (store.spec.is === 'no') return wait('the store has no control/etcd-cluster-spec', configure);
  const spec = store.spec.value;
  const problem = specProblem(spec);
  if (problem) return wait(`the spec cannot be used: ${problem}`, configure);
  if (valueOf(store.paused)) return wait('formation is paused', 'run `etcd-manager-ctl resume`');

  const answering = namesOf(reportsOf(cluster));
  const unproven = [...new Set([...expectedNames, ...answering])].filter(
    (name) => !isPristine(cluster, name),
  );
  const used = unproven.filter((name) => reportOf(cluster, name)?.disk.holds === 'nothing');
  if (used.length > 0) {
    return wait(
      `data of an earlier cluster is set aside on ${listOf(used)}, so no empty cluster is formed`,
      'restore it, or remove data-trashcan/ there to start empty',
    );
  }
  if (unproven.length > 0) {
    return wait(
      `a new cluster needs every daemon to answer that its disk is blank; ${conditionsOf(cluster.daemons, unproven)}`,
      `start the daemon on ${listOf(unproven)} with the same CAs as the others, or correct the list of peers or the volumes' tags`,
    );
  }
  if (expectedNames.length < spec.memberCount) {
    return wait(
      `the spec asks for ${countOf(spec.memberCount, 'member')}, but only ${listOf(expectedNames)} can be expected`,
      'name every daemon in --peers, tag a volume for each, or lower the member count',
    );
  }
  const reports = reportsOf(cluster)
    .filter((report) => expectedNames.includes(report.name))
    .slice(0, spec.memberCount);
  const lacking = reports.filter((report) => !hasBinary(report, spec.etcdVersion));
  if (lacking.length > 0)
    return wait(`etcd ${spec.etcdVersion} is missing on ${listOf(lacking)}`, installAdvice(spec.etcdVersion));
  const keyless = awaitSameKey(reports);
  if (keyless.kind !== 'pass') return keyless;

  const founders = reports.map(({ name, disk, urls }) => ({ name, diskId: diskIdOf(disk) ?? '', urls }));
  const record = firstRecord({
    clusterName: cluster.clusterName,
    clusterUid: freshToken,
    token: freshToken,
    voters: founders.map(({ name, diskId }) => ({ name, diskId })),
    spec,
  });
  const { etcdVersion } = spec;
  const forming = keep<FormOperation>({
    ...newEntry(cluster, 'form'),
    exclusive: true,
    etcdVersion,
    founders,
  });
  return (
    importInstead(cluster, reportsOf(cluster), record) ??
    act(
      { record, ...forming },
      `forming a new cluster of ${listOf(founders)}: every disk is blank and the store shows no earlier one`,
    )
  );
}

function isPristine(cluster: Observation, name: string): boolean {
  const report = reportOf(cluster, name);
  return report?.disk.holds === 'nothing' && report.disk.pristine && !report.record;
}

/**
 * Only the very disks that the record names may found the cluster, each of them once. Clients can
 * therefore write before the operation ends: a founder that is wiped never starts empty again.
 */
function continueFormation(cluster: Cluster, operation: FormOperation): Verdict {
  const { founders, etcdVersion } = operation;
  const nodes = founders.map(({ name, urls }) => ({ name, urls }));
  const membership = { token: cluster.record.token, etcdVersion, nodes, founding: true, quarantined: false };
  const unstarted = founders.filter(({ name, diskId }) => {
    const disk = reportOf(cluster, name)?.disk;
    return disk?.holds === 'nothing' && disk.pristine && disk.diskId === diskId;
  });
  if (unstarted.length > 0) {
    const orders = unstarted.map(({ name }) => ({ to: name, order: { kind: 'enter', membership } as const }));
    return act({ orders }, `starting etcd ${etcdVersion} on ${listOf(unstarted)}`);
  }
  return cluster.roster ? act(drop(operation), 'the cluster is formed') : pass;
}
