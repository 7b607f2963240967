import { restoreIn } from '../../../src/cluster/operations/restore/state.js';
import { resolveMoment } from '../../../src/journal/resolve.js';
import { backupKey, backupTimeMs, BACKUP_FILES } from '../../../src/archive/names.js';
import { ABANDONED_MS } from '../../../src/archive/prune.js';
import type { MomentPlan } from '../../../src/cluster/moment-plan.js';
import type { ClusterRecord } from '../../../src/cluster/record.js';
import { explain } from '../../../src/runtime/errors.js';
import { holds, type Entry } from '../etcd/data.js';
import type { Daemon, Host } from '../host.js';
import { Replayer } from '../seams/replayer.js';
import type { World } from '../world.js';
import type { Write } from './ledger.js';

export interface Backup {
  name: string;
  entry: Entry;
  /** What its sidecar says. The snapshot may hold a few more revisions. */
  revision: number;
  token: string | undefined;
  kind: string;
  etcdVersion: string;
  /** The cluster's own data, of the kind that `latest` means. */
  isOwn: boolean;
  /** Its member's data differed then, or came to later. No comparison can say since when. */
  readonly isOfDivergedMember: boolean;
  /** In true time, which its name need not tell. */
  storedMs: number;
  /** It took so long that retention may have taken its folder for abandoned. */
  isOverdue: boolean;
}

interface Segment {
  key: string;
  token: string;
  first: number;
  last: number;
  timeMs: number;
}

const SEGMENT = /^journal\/\d+-(\w+)\/(\d+)-(\d+)-(\d+)\.segment$/;
const PROTECTED_MS = 7 * 86_400_000;

/** Safety rule 10, and what the backups and the journal must be able to bring back. */
export class Archive {
  /** A fault has deleted some of it. */
  wasTamperedWith = false;
  #mustBeMadeWhole = false;
  readonly #backups: Backup[] = [];
  readonly #storedMs = new Map<string, number>();
  readonly #backedUpMs = new Map<Host, number>();

  constructor(private readonly world: World) {}

  /** Those in the store, oldest first. */
  get backups(): Backup[] {
    return this.#backups.filter(({ name }) => this.world.bucket.objects.has(`${name}/${BACKUP_FILES.meta}`));
  }

  get segments(): Segment[] {
    return [...this.world.bucket.objects.keys()].sort().flatMap((key) => {
      const [, token, first, last, timeMs] = SEGMENT.exec(key) ?? [];
      return token ? { key, token, first: Number(first), last: Number(last), timeMs: Number(timeMs) } : [];
    });
  }

  /** The store and the cluster have parted, in a way that the daemons must notice by themselves. */
  mustBeMadeWhole(): void {
    this.wasTamperedWith = this.#mustBeMadeWhole = true;
  }

  /** After that: undefined once `latest` gives the write, as part of the history that the cluster has now. */
  async unmended(write: Write | undefined): Promise<string | undefined> {
    const { world } = this;
    if (!this.#mustBeMadeWhole || write?.token !== world.ledger.token || world.epochs.wasRecordLost)
      return undefined;
    try {
      const plan = await resolveMoment(world.bucket, { kind: 'latest' });
      const entry = await new Replayer(world, world.bucket).momentOf(plan);
      return holds(entry, write.entry) ? undefined : `latest lacks revision ${write.entry.revision}`;
    } catch (error) {
      return `latest cannot be restored: ${explain(world.expected(error))}`;
    }
  }

  isMarked(name: string): boolean {
    return this.world.bucket.objects.has(backupKey(name, 'failed'));
  }

  entryOf(name: string): Entry | undefined {
    return this.#backups.find((backup) => backup.name === name)?.entry;
  }

  /** Listens in on the daemon's drills, the scheduled ones too. */
  watch(host: Host, { duty }: Daemon): void {
    if (!duty) return;
    const { world } = this;
    const drillNow = duty.runner.drillNow.bind(duty.runner);
    duty.runner.drillNow = async (name, options) => {
      const data = host.disk.data;
      try {
        const proof = await drillNow(name, options);
        world.seen.add(`drill: passes ${proof.replayedTo ? 'with' : 'without'} the journal`);
        return proof;
      } catch (error) {
        const told = explain(world.expected(error));
        if (told.includes('differs from the cluster') && !data?.damage && !host.disk.data?.damage)
          world.fail('rule 10', `the drill on ${host.name} gives a false alarm: ${told}`);
        throw error;
      }
    };
  }

  stored(host: Host, key: string): void {
    const { bucket, raft, scheduler, seen } = this.world;
    this.#storedMs.set(key, scheduler.nowMs);
    if (key.endsWith('.gap')) seen.add('journal: a gap');
    const [name] = key.split('/');
    // No fault changes a backup's bytes, so one that is still listed is sound.
    if (
      key.endsWith(BACKUP_FILES.failed) &&
      !this.wasTamperedWith &&
      this.backups.some((each) => each.name === name && !each.isOfDivergedMember)
    )
      this.world.fail('rule 10', `${host.name} marks the sound backup ${name} as damaged`);
    if (!key.endsWith(BACKUP_FILES.meta)) return;
    const data = bucket.objects.get(backupKey(name, 'data'))?.body;
    const content = data && raft.contents.ofSnapshot(data);
    const sidecar = JSON.parse(String(bucket.objects.get(backupKey(name, 'sidecar'))?.body ?? '{}'));
    if (!content || !sidecar.reason) {
      if (!this.wasTamperedWith)
        this.world.fail('rule 10', `backup ${name} is listed without its whole data`);
      return;
    }
    const { reason, lineage, etcdVersion } = sidecar;
    const revision = Number(sidecar.revision);
    if ((lineage && lineage.token !== content.token) || content.entry.revision < revision)
      this.world.fail('rule 10', `backup ${name} does not hold what its description says`);
    const isOwn = !['uploaded', 'restored'].includes(reason.kind) && reason.step !== 'restore';
    const told = { name, revision, token: lineage?.token, kind: reason.kind, etcdVersion, isOwn };
    const source = host.disk.data;
    this.#backups.push({
      ...told,
      entry: content.entry,
      storedMs: scheduler.nowMs,
      isOverdue: this.world.wallMs - backupTimeMs(name) >= ABANDONED_MS,
      get isOfDivergedMember() {
        return Boolean(source?.damage);
      },
    });
    if (reason.kind === 'periodic') this.#backedUpMs.set(host, scheduler.nowMs);
  }

  /** Call it as the deletion is sent, and what it returns just before that takes effect. */
  deleting(host: Host, keys: string[]): () => void {
    const { world } = this;
    const { furthestWallMs: nowMs, name: who } = host;
    // The volume's copy may still show a restore that has ended.
    const known = namesInUse(host.disk.record);
    const inUse = namesInUse(world.leadership.stored ?? host.disk.record).filter((name) =>
      known.includes(name),
    );
    // Pruning follows a backup, and cannot know of a segment that came after it looked.
    const knownMs = keys[0].startsWith('journal/') ? world.scheduler.nowMs : this.#backedUpMs.get(host);
    return () => {
      const { backups, segments } = this;
      const fail = (what: string) => world.fail('rule 10', `${who} removes ${what}`);
      const isGoing = ({ name }: Backup) => keys.some((key) => key.startsWith(`${name}/`));
      const staying = backups.filter((backup) => !isGoing(backup));
      for (const { name, kind, isOwn, isOverdue, storedMs } of backups.filter(isGoing)) {
        world.seen.add('retention: a backup is removed');
        if (inUse.includes(name)) fail(`${name}, which a restore is using`);
        if (['safety', 'uploaded'].includes(kind) && !isOverdue && nowMs - backupTimeMs(name) < PROTECTED_MS)
          fail(`the ${kind} backup ${name} within seven days`);
        const isNewest = isOwn && !staying.some((other) => other.isOwn && other.storedMs > storedMs);
        if (isNewest && !this.wasTamperedWith) fail(`${name}, the newest good backup`);
      }
      const left = segments.filter(({ key }) => !keys.includes(key));
      if (left.length < segments.length) world.seen.add('journal: segments are merged or trimmed');
      const sinceMs = nowMs - world.setting.journalRetentionMs;
      // Rule 14: nothing is restored from a backup that is marked as holding wrong data.
      const isUsable = ({ name }: Backup) => !this.isMarked(name);
      const lost = segments.find(
        (segment) =>
          segment.timeMs > sinceMs &&
          this.#storedMs.get(segment.key) < knownMs &&
          canRestore(backups.filter(isUsable), segments, segment) &&
          !canRestore(staying, left, segment),
      );
      if (lost && !this.wasTamperedWith)
        fail(`what revision ${lost.last} is restored from, inside the window`);
    };
  }

  /** The last revision of that data that the store can bring back; 0 if none. */
  newestRevision(token: string): number {
    const { backups, segments } = this;
    // One that was taken before a restore counts if the cluster went on after it.
    const wentOn = ({ kind, revision }: Backup) =>
      kind === 'safety' && reach(segments, token, revision) > revision;
    const own = backups.filter(
      (backup) => backup.token === token && (backup.isOwn || wentOn(backup)) && !this.isMarked(backup.name),
    );
    return Math.max(0, ...own.map(({ revision }) => reach(segments, token, revision)));
  }

  /** How far the journal follows on from there. */
  reach(token: string, revision: number): number {
    return reach(this.segments, token, revision);
  }

  /** Call it as `latest` is asked for, and what it returns with the plan. */
  expectLatest(): (plan: MomentPlan) => void {
    const { ledger, epochs } = this.world;
    const { token } = ledger;
    const revision = this.newestRevision(token);
    return (plan) => {
      // With no lineage, or with several records, only the clocks can say which is the latest.
      if (!plan.lineage || revision === 0 || this.wasTamperedWith || epochs.wasRecordLost) return;
      if (
        plan.lineage.token === token ? plan.revision < revision : epochs.isBefore(plan.lineage.token, token)
      )
        this.world.fail('rule 6', `latest means revision ${plan.revision}, and the store has ${revision}`);
    };
  }

  /** Restores the latest moment on the side, as a last proof that it can be done. */
  async audit(): Promise<void> {
    const { world } = this;
    const check = this.expectLatest();
    try {
      const plan = await resolveMoment(world.bucket, { kind: 'latest' });
      check(plan);
      await new Replayer(world, world.bucket).momentOf(plan);
    } catch (error) {
      world.fail('convergence', `the latest moment cannot be restored: ${explain(world.expected(error))}`);
    }
  }
}

function namesInUse(record: ClusterRecord | undefined): string[] {
  if (!restoreIn(record)) return [];
  const { source, prepared } = restoreIn(record);
  return [prepared?.backup, source.kind === 'stored' ? source.plan.base : undefined];
}

function reach(segments: Segment[], token: string, revision: number): number {
  for (const segment of segments)
    if (segment.token === token && segment.first <= revision + 1) revision = Math.max(revision, segment.last);
  return revision;
}

function canRestore(backups: Backup[], segments: Segment[], { token, last }: Segment): boolean {
  return backups.some(
    (backup) =>
      backup.token === token && backup.revision <= last && reach(segments, token, backup.revision) >= last,
  );
}
