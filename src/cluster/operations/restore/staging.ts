import { reportOf, reportsOf } from '../../observation.js';
import { awaitOtherHosts } from '../../ownership.js';
import { listOf, namesOf } from '../../phrases.js';
import { diskIdOf, tokenOf } from '../../report.js';
import { maxRevision } from '../../revision.js';
import type { Cluster } from '../../roster.js';
import { importIn } from '../import/state.js';
import { backupBefore } from '../safety-backup.js';
import { act, tellAll, wait, type Verdict } from '../../verdict.js';
import { fail } from './ending.js';
import { awaitOldVoters, holdersOf, survivorsOf } from './old-voters.js';
import { REVISION_JUMP, type Prepared, type RestoreOperation, type Staged } from './state.js';
import { fallBack, lateCopies } from './source.js';
import { advance, awaitOrRegather, orderStep, progressOf, regather, STAGE } from './steps.js';

/** Safety rule 7: every member stages and checks the new data while the old is still in place. */
export function stage(cluster: Cluster, operation: RestoreOperation, prepared: Prepared): Verdict {
  const { members } = operation;
  const replaced = members.filter(({ name, diskId }) => {
    const disk = reportOf(cluster, name)?.disk;
    return disk && (diskIdOf(disk) ?? diskId) !== diskId;
  });
  if (replaced.length > 0) return regather(operation, `the disk of ${listOf(replaced)} was replaced`);
  const late = lateCopies(cluster, operation);
  if (late.length > 0) return regather(operation, `${listOf(late)} may have fresher data`);

  const names = namesOf(members);
  const { done, failed, running, unstarted, silent } = progressOf(cluster, operation, STAGE, names);
  if (failed[0]) {
    const { name, message, hint } = failed[0];
    return fallBack(operation, failed[0]) ?? fail(cluster, operation, `${name}: ${message}`, hint);
  }
  if (unstarted.length > 0) {
    // Members work out the new revision from this, so it is fixed before the first of them starts.
    const floorRevision = operation.floorRevision ?? highestRevision(cluster, prepared);
    return act(
      { ...advance(operation, { floorRevision }), ...orderStep(operation, STAGE, unstarted) },
      `staging the data on ${listOf(unstarted)}`,
    );
  }
  const safety = saveOldData(cluster, operation);
  if (safety?.kind === 'act') return safety;
  if (running.length > 0) return wait(`staging the data on ${listOf(running)}`);
  if (silent.length > 0) return awaitOrRegather(cluster, operation, silent);

  const [staged, ...others] = done.map(({ result }) => result);
  if (!staged || others.some(({ hash, revision }) => hash !== staged.hash || revision !== staged.revision))
    return fail(
      cluster,
      operation,
      `the data staged on ${listOf(done)} differs`,
      'check their disks, and try again',
    );
  if (
    operation.source.kind !== 'legacy' &&
    staged.revision < highestRevision(cluster, prepared) + REVISION_JUMP
  )
    return regather(operation, 'the staged data is no longer 10^9 revisions ahead of the old cluster');
  const elsewhere = awaitOtherHosts(cluster);
  if (elsewhere.kind !== 'pass') return elsewhere;
  return safety ?? awaitOldVoters(cluster, operation) ?? commit(cluster, operation, prepared, staged);
}

function highestRevision(cluster: Cluster, prepared: Prepared): bigint {
  const revisions = reportsOf(cluster).map(({ probe }) => probe.status?.revision ?? 0n);
  return maxRevision(cluster.record.highestRevision, prepared.highestRevision, ...revisions);
}

/** A backup is often impossible just when a restore is needed. The data that is set aside then stands in. */
function saveOldData(cluster: Cluster, operation: RestoreOperation): Verdict | undefined {
  if (operation.safetyBackup !== undefined || operation.sealed || importIn(cluster.record)) return undefined;
  const { backup, error, verdict } = backupBefore(cluster, { id: operation.id, step: 'restore' });
  const name = backup?.name;
  if (name || error) {
    const reason = name
      ? `the old data is in backup ${name}`
      : `going on without a backup of the old data: ${error}`;
    return act(advance(operation, { safetyBackup: name ?? '' }), reason);
  }
  return reportsOf(cluster).some(({ host, probe }) => host.backups && probe.serving) ? verdict : undefined;
}

/** The point of no return. Once the record has it, the old members are told to stop and set their data aside. */
function commit(cluster: Cluster, operation: RestoreOperation, prepared: Prepared, staged: Staged): Verdict {
  const { record } = cluster;
  const { token, members, oldToken, oldVoters } = operation;
  const held = reportsOf(cluster).flatMap(
    ({ name, disk }) => (namesOf(oldVoters).includes(name) && tokenOf(disk)) || [],
  );
  const epoch = Math.max(record.epoch, prepared.highestEpoch) + 1;
  const survivors = survivorsOf(cluster, operation);
  return act(
    {
      ...advance(operation, { phase: 'retiring', staged, survivors }),
      ...tellAll(namesOf(holdersOf(cluster, oldToken)), { kind: 'retire' }),
      record: {
        epoch,
        token,
        forkedFrom: undefined,
        retiredTokens: [
          ...new Set([...record.retiredTokens, ...prepared.tokens, record.token, oldToken, ...held]),
        ],
        voters: members.map(({ name, diskId }) => ({ name, diskId })),
        highestRevision: maxRevision(staged.revision, record.highestRevision),
      },
      store: cluster.store.spec.is === 'no' ? [{ kind: 'write-spec', spec: cluster.spec }] : [],
    },
    `committing to epoch ${epoch}: the staged data agrees on ${listOf(members)}`,
  );
}
