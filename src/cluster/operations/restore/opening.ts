import { conditionsOf } from '../../condition.js';
import { dueOf } from '../../jobs.js';
import { reportOf } from '../../observation.js';
import { listOf, namesOf } from '../../phrases.js';
import { diskIdOf } from '../../report.js';
import type { Cluster } from '../../roster.js';
import { explainLostQuorum } from '../../repair/outage.js';
import { act, tell, tellAll, wait, type Verdict } from '../../verdict.js';
import { finish } from './ending.js';
import { awaitOldVoters, holdersOf } from './old-voters.js';
import { type RestoreOperation } from './state.js';
import { advance, bePatient, orderStep, progressOf, STAGE } from './steps.js';

const RETRY_AFTER_MS = 5000;
const STUCK_ADVICE = [
  'fix that, and the restore goes on',
  'or run `etcd-manager-ctl recover` if a member has started, and otherwise `etcd-manager-ctl restore`',
];

/** Safety rule 8: no new member starts while the old voters could still form a quorum. */
export function retire(cluster: Cluster, operation: RestoreOperation): Verdict {
  const blocked = awaitOldVoters(cluster, operation);
  if (blocked) return blocked;
  // No member has started yet, so any disk will do. From here on, only these: another may have forgotten a vote.
  const members = operation.members.map((member) => {
    const disk = reportOf(cluster, member.name)?.disk;
    return { ...member, diskId: (disk && diskIdOf(disk)) ?? member.diskId };
  });
  const opening = advance(operation, { phase: 'opening', members });
  const voters = members.map(({ name, diskId }) => ({ name, diskId }));
  return act({ ...opening, record: { voters } }, 'the old cluster can no longer serve');
}

export function open(cluster: Cluster, operation: RestoreOperation): Verdict {
  const { roster } = cluster;
  const { members, token } = operation;
  const blank = members.filter(({ name, diskId }) => {
    const disk = reportOf(cluster, name)?.disk;
    return disk?.holds === 'nothing' && disk.diskId === diskId;
  });
  const entering = enter(cluster, operation, namesOf(blank));
  if (entering?.kind === 'act') return entering;
  const started = holdersOf(cluster, token).filter(({ name }) => namesOf(members).includes(name));
  const starting = namesOf(started.filter(({ probe }) => !probe.serving));
  const late = entering?.kind === 'wait' ? entering.reason : conditionsOf(cluster.daemons, starting);
  if (!roster)
    return entering ?? bePatient(cluster, operation, 'etcd is starting') ?? explainLostQuorum(cluster);

  // A backup brings back the alarm that stood when it was taken.
  const alarms = roster.witness.probe.status?.alarms.filter(({ type }) => type === 'NOSPACE') ?? [];
  if (!operation.alarmsCleared && alarms.length > 0) {
    return act(
      {
        ...advance(operation, { alarmsCleared: true }),
        ...tell(roster.witness.name, { kind: 'disarm', alarms }),
      },
      "clearing the backup's NOSPACE alarm",
    );
  }
  // A member that stays away is replaced like any other.
  return (late ? bePatient(cluster, operation, late) : undefined) ?? finish(cluster, operation);
}

/** Safety rule 9: a member starts only on data with the agreed hash. One whose daemon restarted checks it again. */
function enter(cluster: Cluster, operation: RestoreOperation, names: string[]): Verdict | undefined {
  const { token, etcdVersion, members, staged } = operation;
  const jobs = progressOf(cluster, operation, STAGE, names);
  const { done, failed, running } = jobs;
  const ready = done.filter(({ result }) => result.hash === staged?.hash);
  if (ready.length > 0) {
    const nodes = members.map(({ name, urls }) => ({ name, urls }));
    const membership = {
      token,
      etcdVersion,
      nodes,
      founding: false,
      quarantined: operation.quarantined ?? false,
    };
    return act(
      tellAll(namesOf(ready), { kind: 'enter-staged', membership }),
      `starting etcd ${etcdVersion} on ${listOf(ready)}`,
    );
  }
  const again = dueOf(jobs, RETRY_AFTER_MS);
  if (again.length > 0)
    return act(orderStep(operation, STAGE, again), `checking the staged data on ${listOf(again)}`);
  if (running.length > 0) return wait(`checking the staged data on ${listOf(running)}`);
  // With a quorum, the restore ends without this member. Without one, only an operator can end the wait.
  const advice = cluster.roster ? [] : STUCK_ADVICE;
  if (failed[0]) return wait(`${failed[0].name} cannot stage the data: ${failed[0].message}`, ...advice);
  if (done.length === 0) return undefined;
  return wait(`the data staged on ${listOf(done)} differs from the others'`, ...advice);
}
