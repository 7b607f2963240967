import { execFile } from 'node:child_process';
import { readdir } from 'node:fs/promises';
import path from 'node:path';
import { promisify } from 'node:util';
import * as z from 'zod';
import { minorOf } from '../cluster/spec.js';
import type { Binaries } from '../etcd/binaries.js';
import { entriesOf, moveDurably, syncDirectory } from '../runtime/durable-file.js';
import { invalid, ManagerError, messageOf, refused } from '../runtime/errors.js';
import { parseJson } from '../runtime/json.js';
import { inspectSnapshot, type SnapshotFacts } from './inspect-snapshot.js';
import { LAST_INTERCHANGEABLE_MINOR, markForVersion } from './version-marks.js';
import { ETCD_OVERHEAD_BYTES, inTemporaryDirectory, requireFreeSpace } from './work-space.js';

const RESTORE_LIMIT_MS = 60 * 60_000;

export interface StageOptions {
  binaries: Binaries;
  snapshotFile: string;
  /** Appears whole or not at all. It must not hold anything yet. */
  targetDir: string;
  /** The etcd that will start on it. */
  version: string;
  name: string;
  /** Every member of the new cluster, this one included. */
  peers: { name: string; peerUrls: string[] }[];
  token: string;
  /** The cluster starts at exactly this revision, with all before it compacted. Without it, history is kept. */
  targetRevision?: bigint | undefined;
  /** Its checksum has just been verified, so etcdutl need not read it through once more. */
  isVerified?: boolean | undefined;
  /** For a source that an import froze with this alarm, or one that is only looked at. */
  allowCorruptAlarm?: boolean | undefined;
  signal?: AbortSignal | undefined;
}

/** Why data written by one etcd version cannot be restored into another, if it cannot. */
export function restoreProblem(fromVersion: string | undefined, toVersion: string): string | undefined {
  if (minorOf(fromVersion ?? '') > Math.max(minorOf(toVersion), LAST_INTERCHANGEABLE_MINOR)) {
    return `a snapshot of etcd ${fromVersion} cannot be restored into etcd ${toVersion}, which may not read its storage format`;
  }
  return undefined;
}

/** Turns a snapshot into one member's data directory, without touching any running etcd. */
export async function stageDataDir(options: StageOptions): Promise<{ revision: bigint }> {
  const { targetDir, targetRevision, name, peers, token } = options;
  const snapshot = await inspectSnapshot(options.snapshotFile);
  await refuseUnfit(snapshot, options);
  const self = peers.find((peer) => peer.name === name);
  if (!self) throw invalid(`${name} is not among the members of the restored cluster`);
  const cluster = peers.flatMap((peer) => peer.peerUrls.map((url) => `${peer.name}=${url}`));
  return inTemporaryDirectory(path.dirname(targetDir), async (directory) => {
    await requireFreeSpace(directory, snapshot.sizeBytes + ETCD_OVERHEAD_BYTES, 'the restored data');
    const staged = path.resolve(directory, 'data');
    await runRestoreTool(options, 'restore', options.snapshotFile, [
      `--data-dir=${staged}`,
      `--name=${name}`,
      `--skip-hash-check=${options.isVerified ?? false}`,
      `--initial-cluster=${cluster.join(',')}`,
      `--initial-cluster-token=${token}`,
      `--initial-advertise-peer-urls=${self.peerUrls.join(',')}`,
      ...(targetRevision === undefined
        ? []
        : [`--bump-revision=${targetRevision - snapshot.lastKeyRevision}`, '--mark-compacted']),
    ]);
    const database = path.join(staged, 'member/snap/db');
    await markForVersion(database, options.version);
    const { revision } = await inspectSnapshot(database);
    const wanted = targetRevision ?? snapshot.revision;
    if (revision !== wanted) {
      throw new ManagerError(
        'failed',
        `etcdutl left the restored data at revision ${revision}, not ${wanted}`,
      );
    }
    for (const entry of [...(await readdir(staged, { recursive: true })), '.']) {
      await syncDirectory(path.join(staged, entry));
    }
    options.signal?.throwIfAborted();
    await moveDurably(staged, targetDir);
    return { revision };
  });
}

async function refuseUnfit(snapshot: SnapshotFacts, options: StageOptions): Promise<void> {
  const { targetDir, targetRevision, version } = options;
  const problem = restoreProblem(snapshot.clusterVersion, version);
  if (problem) {
    throw refused(
      problem,
      `restore it into etcd 3.${minorOf(snapshot.clusterVersion ?? '')}, or choose an older backup`,
    );
  }
  if (!options.allowCorruptAlarm) refuseCorruptAlarm(snapshot);
  if (targetRevision !== undefined && targetRevision <= snapshot.revision) {
    throw refused(`the new revision ${targetRevision} is not above the snapshot's ${snapshot.revision}`);
  }
  const present = await entriesOf(targetDir);
  if (present.length > 0) throw new ManagerError('conflict', `${targetDir} holds data already`);
}

export function refuseCorruptAlarm({ alarms }: SnapshotFacts): void {
  if (!alarms.some(({ type }) => type === 'CORRUPT')) return;
  throw new ManagerError('damaged', "the snapshot was taken while etcd's CORRUPT alarm stood", {
    hint: 'choose a backup from before the alarm',
  });
}

/** Checks every page of staged data and hashes it. Members that staged the same snapshot alike get the same hash. */
export async function hashDataDir(
  dataDir: string,
  options: Pick<StageOptions, 'binaries' | 'signal'>,
): Promise<{ revision: bigint; hash: string }> {
  const file = path.join(dataDir, 'member/snap/db');
  const printed = await runRestoreTool(options, 'status', file, ['--write-out=json']);
  const { hash } = parseJson(z.object({ hash: z.int() }), printed, "etcdutl's answer");
  return { revision: (await inspectSnapshot(file)).revision, hash: hash.toString(16) };
}

async function runRestoreTool(
  { binaries, signal }: Pick<StageOptions, 'binaries' | 'signal'>,
  command: 'restore' | 'status',
  file: string,
  flags: string[],
): Promise<string> {
  const tool = await binaries.restoreTool();
  try {
    const { stdout } = await promisify(execFile)(tool, ['snapshot', command, path.resolve(file), ...flags], {
      env: {},
      signal,
      timeout: RESTORE_LIMIT_MS,
      killSignal: 'SIGKILL',
    });
    return stdout;
  } catch (cause) {
    signal?.throwIfAborted();
    const { stderr = '', signal: killedBy } = cause as { stderr?: string; signal?: string | null };
    const said = /^(?:Error|panic|fatal error): (.*)/m.exec(stderr)?.[1] ?? stderr.trim().split('\n').at(-1);
    const why = killedBy ? `it was ended by ${killedBy}` : said || messageOf(cause);
    throw new ManagerError(
      'failed',
      `etcdutl could not ${command === 'restore' ? 'restore' : 'check'} the snapshot: ${why.slice(0, 300)}`,
      {
        cause,
      },
    );
  }
}
