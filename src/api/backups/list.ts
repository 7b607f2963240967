import type { Archive } from '../../archive/archive.js';
import { isGood, type Backup } from '../../archive/catalog.js';
import { describeReason } from '../../archive/descriptions.js';
import { MissingKey, refusalOf } from '../../archive/encryption/trust.js';
import { formatTime } from '../../cluster/moment.js';
import { byName } from '../../cluster/phrases.js';
import { BackupInfo, type BackupList, type RestorableSpan } from '../../generated/etcdmanager/v1/backup.js';
import { believed } from '../../journal/believed.js';
import { historiesOf, type History } from '../../journal/histories.js';
import { readHoldings, type Holdings } from '../../journal/contents.js';
import type { StoreCall } from '../../store/object-store.js';

/** Every backup, also those that cannot be read, and the spans that the journal adds. */
export async function listBackups(store: Archive, call: StoreCall = {}): Promise<BackupList> {
  const all = await readHoldings(store, { ...call, withUndated: true });
  const backups = [
    ...all.backups.map((backup) => infoOf(backup, store)),
    ...[...all.unreadable].map(([name, problem]) =>
      BackupInfo.create({ name, state: 'unreadable', problem }),
    ),
  ].sort(byName);
  const warnings = all.mirrorProblem ? [all.mirrorProblem] : [];
  return { backups, restorable: spansIn(historiesIn(all)), warnings };
}

export function historiesIn({ store, backups, entries }: Holdings): History[] {
  const used = believed(store, backups, entries, 'any');
  return historiesOf(used.backups, used.entries);
}

export function spansIn(histories: History[]): RestorableSpan[] {
  return histories.flatMap(({ lineage, spans }) =>
    spans
      .filter(({ from, to }) => to.revision > from.revision)
      .map(({ from, to }) => ({
        epoch: lineage.epoch,
        from: formatTime(from.timeMs),
        fromRevision: from.revision,
        to: formatTime(to.timeMs),
        toRevision: to.revision,
      })),
  );
}

/** With the store, it also says whether this host would open the backup. */
export function infoOf(backup: Backup & { warnings?: string[] }, store?: Archive): BackupInfo {
  const { name, takenMs, etcdVersion, sizeBytes = 0, sidecar, drill, signed } = backup;
  const good = isGood(backup);
  const wrongSize = sizeBytes ? 'its data does not have the recorded size' : 'its data is missing';
  const refusal = store && refusalOf(store, backup);
  const soundState = refusal
    ? refusal instanceof MissingKey
      ? 'needs-key'
      : 'untrusted'
    : drill
      ? 'proven'
      : 'good';
  return {
    name,
    time: formatTime(takenMs),
    reason: sidecar ? describeReason(sidecar.reason) : '',
    state: good ? soundState : 'damaged',
    warnings: backup.warnings ?? [],
    problem: good ? (refusal?.message ?? '') : drill?.passed === false ? drill.error : wrongSize,
    provenTime: good && drill ? formatTime(drill.atMs) : '',
    etcdVersion,
    sizeBytes,
    epoch: sidecar?.lineage?.epoch,
    revision: sidecar?.revision ?? (drill?.passed ? drill.revision : undefined),
    keyCount: sidecar?.keyCount ?? (drill?.passed ? drill.keyCount : undefined),
    keyId: signed?.keyId ?? '',
    inMirrorOnly: backup.isMirrors === true,
  };
}
