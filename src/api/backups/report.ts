import { withoutMirror, type Archive } from '../../archive/archive.js';
import { isGood, type Backup } from '../../archive/catalog.js';
import { drillTimeMs, listDrills, readDrill } from '../../archive/drill-log.js';
import { isKnownKey, refusalOf, writingKeyId } from '../../archive/encryption/trust.js';
import { formatTime, parseTime } from '../../cluster/moment.js';
import { DrillRecord, MirrorReport, type BackupReport } from '../../generated/etcdmanager/v1/backup.js';
import { gapsOf } from '../../journal/coverage.js';
import { folderOfEntry, isSegment, segmentHolding, type JournalEntry } from '../../journal/entries.js';
import { readHoldings, type Holdings } from '../../journal/contents.js';
import { inBatches } from '../../runtime/batches.js';
import { explain } from '../../runtime/errors.js';
import { historiesIn, spansIn } from './list.js';
import { localNow } from './target.js';

const READS_AT_ONCE = 16;

/** What an auditor asks of the backups. All of it is read from the stores, each on its own. */
export async function reportOnBackups(archive: Archive, { since }: { since: string }): Promise<BackupReport> {
  const sinceMs = since ? parseTime(since, localNow()) : 0;
  const read = async (copy: Archive): Promise<Contents> => {
    const all = await readHoldings(copy, { withUndated: true });
    return { ...all, drills: await drillsIn(copy, all.backups, sinceMs) };
  };
  const store = withoutMirror(archive);
  const [own, mirrors] = await Promise.all([
    read(store),
    archive.mirror && read(archive.mirror).catch(explain),
  ]);
  const { backups, unreadable } = own;
  const histories = historiesIn(own);
  const drills = [...own.drills, ...(typeof mirrors === 'object' ? mirrors.drills : [])];
  const count = (matches: (backup: Backup) => unknown): number => backups.filter(matches).length;
  return {
    time: formatTime(Date.now()),
    store: store.url,
    backups: backups.length + unreadable.size,
    damagedBackups: count((backup) => !isGood(backup)) + unreadable.size,
    oldestBackup: backups.findLast(isGood)?.name ?? '',
    newestBackup: backups.find(isGood)?.name ?? '',
    drills: [
      ...new Map(drills.map((drill) => [`${drill.time} ${drill.store} ${drill.host}`, drill])).values(),
    ].sort((a, b) => Date.parse(a.time) - Date.parse(b.time)),
    restorable: spansIn(histories),
    gaps: histories.flatMap(({ lineage, entries, spans }) =>
      gapsOf(
        spans.flatMap(({ bases }) => bases),
        entries,
      ).map((gap) => ({ epoch: lineage.epoch, ...gap })),
    ),
    encryption: {
      keyId: writingKeyId(store) ?? '',
      encryptedBackups: count(({ signed }) => signed),
      plainBackups: count(({ signed }) => !signed),
      unopenedBackups: count((backup) => refusalOf(store, backup)),
      readers: backups.find(({ signed }) => signed)?.signed?.readers.length ?? 0,
    },
    mirror: archive.mirror && mirrorReport(archive.mirror.url, own, mirrors ?? ''),
  };
}

type Contents = Holdings & { drills: DrillRecord[] };

function mirrorReport(url: string, own: Holdings, mirrors: Holdings | string): MirrorReport {
  if (typeof mirrors === 'string') return MirrorReport.create({ url, error: mirrors });
  const copies = mirrors.backups.filter(isGood);
  const copied = new Set(copies.map(({ name }) => name));
  const keys = new Set(mirrors.entries.map(({ key }) => key));
  const isCovered = (entry: JournalEntry): boolean => {
    const sameFolder = mirrors.entries.filter((other) => folderOfEntry(other) === folderOfEntry(entry));
    return [entry.first, entry.last].every((revision) => segmentHolding(sameFolder, revision));
  };
  return {
    url,
    error: '',
    backups: copies.length,
    newestBackup: copies[0]?.name ?? '',
    missingBackups: own.backups.filter((backup) => isGood(backup) && !copied.has(backup.name)).length,
    missingSegments: own.entries.filter(
      (entry) => isSegment(entry) && !keys.has(entry.key) && !isCovered(entry),
    ).length,
    restorable: spansIn(historiesIn(mirrors)),
  };
}

/** The log's drills, and the verdicts from before the log began, which name no host and no duration. */
async function drillsIn(store: Archive, backups: Backup[], sinceMs: number): Promise<DrillRecord[]> {
  const keys = await listDrills(store, {});
  const beganMs = drillTimeMs(keys[0] ?? '') ?? Infinity;
  const records = backups.flatMap(({ name, sidecar, drill }) =>
    drill && sinceMs <= drill.atMs && drill.atMs < beganMs
      ? DrillRecord.create({
          time: formatTime(Math.floor(drill.atMs)),
          store: store.url,
          backup: name,
          sha256: sidecar?.sha256,
          ...(drill.passed
            ? { result: 'passed', revision: drill.revision, keyCount: drill.keyCount }
            : { result: 'damaged', error: drill.error }),
        })
      : [],
  );
  const wanted = keys.filter((key) => (drillTimeMs(key) ?? 0) + 1000 > sinceMs);
  const batches = { size: READS_AT_ONCE, signal: undefined };
  for (const found of await inBatches(wanted, batches, (key) => readDrill(store, key, {}))) {
    if (!found) continue;
    const { keyId } = found;
    const { startedMs, durationMs, replayedTo, ...drill } = found.drill;
    records.push(
      DrillRecord.create({
        ...drill,
        time: formatTime(startedMs),
        seconds: durationMs / 1000,
        replayedToRevision: replayedTo,
        signed: keyId !== undefined && isKnownKey(store, keyId),
      }),
    );
  }
  return records;
}
