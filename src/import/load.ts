import type { EtcdTuning } from '../etcd/launch.js';
import { inspectSnapshot, type SnapshotFacts } from '../snapshot/inspect-snapshot.js';
import type { JobOptions } from '../snapshot/snapshot-check.js';
import { writeSnapshotFile } from '../snapshot/snapshot-file.js';
import { checkSnapshotSize } from '../snapshot/snapshot-limit.js';
import { refuseCorruptAlarm } from '../snapshot/stage.js';
import { isFreeze } from './freeze.js';
import type { Source } from './source.js';

/** Saves a checked snapshot of the source. Stage it with no new revision, and with `allowCorruptAlarm` for a freeze. */
export async function saveSourceSnapshot(
  source: Source,
  options: JobOptions & { file: string; tuning: EtcdTuning },
): Promise<SnapshotFacts> {
  const { file, tuning, onProgress, signal } = options;
  const what = "the source's snapshot";
  const admit = (sizeBytes: number): void => checkSnapshotSize(what, sizeBytes, tuning);
  await source.use(
    (client) => writeSnapshotFile(client.snapshot({ signal }), file, { what, admit, onProgress, signal }),
    signal,
  );
  const snapshot = await inspectSnapshot(file);
  refuseCorruptAlarm({ ...snapshot, alarms: snapshot.alarms.filter((alarm) => !isFreeze(alarm)) });
  return snapshot;
}
