import { existsSync } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import path from 'node:path';
import * as z from 'zod';
import type { Membership } from '../cluster/membership.js';
import { namesOf } from '../cluster/phrases.js';
import { encodeRecord, parseRecord } from '../cluster/record-format.js';
import { RECORD_FORMAT, type ClusterRecord } from '../cluster/record.js';
import type { Clock } from '../runtime/clock.js';
import {
  entriesOf,
  moveDurably,
  readIfPresent,
  syncDirectory,
  writeDurably,
} from '../runtime/durable-file.js';
import { ManagerError, refused } from '../runtime/errors.js';
import { parseVersioned, toJson } from '../runtime/json.js';
import type { Random } from '../runtime/random.js';
import type { HostVolume } from '../volumes/provider.js';
import { DamageCheck, type Failure } from './damage.js';
import { Layout } from './layout.js';
import { decodeState, encodeState } from './state-file.js';
import { Trash } from './trash.js';
import type { MemberVolume, VolumeContent } from './volume.js';

const DISK_FORMAT = 1;

const identitySchema = z.object({
  diskId: z.string(),
  volumeId: z.string().optional(),
  /** The token of a member whose etcd has not written yet. For any other, a missing log is lost data. */
  entering: z.string().optional(),
  /** The token of a member that is being set aside, so that a crash midway is not taken for a loss. */
  leaving: z.string().optional(),
});
type Identity = z.infer<typeof identitySchema>;

/** A member's files on a real volume. Its callers take turns. */
export class DiskVolume implements MemberVolume {
  readonly layout: Layout;
  readonly trash: Trash;
  readonly #damage = new DamageCheck();
  #hasNewerRecord = false;

  constructor(
    private readonly mounted: Pick<HostVolume, 'name' | 'baseDir' | 'volumeId' | 'verify'>,
    private readonly runtime: { clock: Clock; random: Random },
  ) {
    this.layout = new Layout(mounted.baseDir);
    this.trash = new Trash(this.layout.trashRoot);
  }

  async read(): Promise<VolumeContent> {
    const { layout, mounted } = this;
    await mounted.verify();
    const identity = await this.#identity();
    const membership = await this.#membership();
    const cloned = Boolean(identity.volumeId && mounted.volumeId && identity.volumeId !== mounted.volumeId);
    if (!membership) {
      const [orphan] = await entriesOf(layout.dataRoot);
      if (orphan !== undefined) {
        throw new ManagerError(
          'damaged',
          `${layout.dataDir(orphan)} holds data that ${layout.stateFile} does not name`,
          {
            hint: 'put the state file back, or move that directory away to have this member replaced',
          },
        );
      }
      await this.#refuseOtherEtcd();
      const { diskId } = cloned ? await this.#newIdentity() : identity;
      return {
        diskId,
        membership,
        cloned: false,
        pristine: (await entriesOf(layout.trashRoot)).length === 0,
      };
    }
    const { token } = membership;
    const hasData =
      (await this.#hasLog(token)) || (identity.leaving !== token && (await this.#takeStaged(token)));
    if (identity.leaving === token || (!hasData && identity.entering !== token && !membership.founding)) {
      // etcd must never start empty under its old id: it would have forgotten its votes and writes.
      if (identity.leaving !== token) await this.#newIdentity();
      await this.setAside();
      return this.read();
    }
    if (hasData && membership.founding) await this.update({ ...membership, founding: false });
    if ((hasData && identity.entering) || (mounted.volumeId && !identity.volumeId)) {
      await this.#save({
        ...identity,
        volumeId: identity.volumeId ?? mounted.volumeId,
        entering: hasData ? undefined : identity.entering,
      });
    }
    const damage = hasData ? await this.#damage.known(layout.dataDir(token)) : undefined;
    return {
      diskId: cloned ? `${identity.diskId}@${mounted.volumeId}` : identity.diskId,
      membership: { ...membership, founding: membership.founding && !hasData },
      pristine: false,
      cloned,
      ...damage,
    };
  }

  /** Whether etcd would find its data, or is meant to start without. It changes no file, so it needs no turn. */
  async mayStart(token: string, failure?: Failure): Promise<boolean> {
    await this.mounted.verify();
    const membership = await this.#membership();
    if (membership?.token !== token) return false;
    if (await this.#hasLog(token))
      return !(await this.#damage.examine(this.layout.dataDir(token), membership.etcdVersion, failure));
    if (membership.founding) return true;
    return (await this.#storedIdentity())?.entering === token;
  }

  async enter(membership: Membership): Promise<void> {
    await this.#save({ ...(await this.#identity()), entering: membership.token, leaving: undefined });
    await this.update(membership);
  }

  /** The state comes first: a crash in between leaves a member whose next `read` takes the staged data. */
  async enterStaged(membership: Membership): Promise<void> {
    const staged = this.layout.stagedDir(membership.token);
    if ((await entriesOf(staged)).length === 0)
      throw new ManagerError('not-found', `nothing is staged in ${staged}`);
    await this.#save({ ...(await this.#identity()), entering: undefined, leaving: undefined });
    await this.update(membership);
    await this.#takeStaged(membership.token);
  }

  async update(membership: Membership): Promise<void> {
    await writeDurably(this.layout.stateFile, encodeState(membership));
  }

  async setAside(): Promise<void> {
    const { layout } = this;
    const token = (await this.#membership())?.token;
    if (token === undefined) return;
    const { diskId, volumeId, entering } = await this.#identity();
    // A joiner that never wrote its log holds nothing, and its leavings must not push real data out of the trash.
    if (entering === token && !(await this.#hasLog(token)))
      await rm(layout.dataDir(token), { recursive: true, force: true });
    await this.#save({ diskId, volumeId, leaving: token });
    const taken = (await entriesOf(layout.trashRoot)).includes(token);
    const target = path.join(layout.trashRoot, taken ? `${token}.${this.runtime.clock.wallMs()}` : token);
    if ((await entriesOf(layout.dataDir(token))).length > 0) await moveDurably(layout.dataDir(token), target);
    await rm(layout.dataDir(token), { recursive: true, force: true });
    await rm(layout.pkiDir(token), { recursive: true, force: true });
    await writeDurably(layout.stateFile, encodeState(undefined));
    await this.#save({ diskId, volumeId });
  }

  async readRecord(): Promise<ClusterRecord | undefined> {
    const text = (await readIfPresent(this.layout.recordFile))?.toString();
    this.#hasNewerRecord = Number(/"format":\s*(\d+)/.exec(text ?? '')?.[1]) > RECORD_FORMAT;
    return text === undefined ? undefined : parseRecord(text, this.layout.recordFile);
  }

  async writeRecord(record: ClusterRecord): Promise<void> {
    if (this.#hasNewerRecord) await this.readRecord();
    await this.#writeOwn(this.layout.recordFile, encodeRecord(record));
  }

  async #membership(): Promise<Membership | undefined> {
    const { stateFile } = this.layout;
    const bytes = await readIfPresent(stateFile);
    const membership = bytes && decodeState(bytes, stateFile);
    if (!membership || membership.nodes.some(({ name }) => name === this.mounted.name)) return membership;
    throw refused(
      `${stateFile} is of a cluster that has no member called ${this.mounted.name}`,
      `its members are ${namesOf(membership.nodes).join(', ')}; correct this daemon's name`,
    );
  }

  async #takeStaged(token: string): Promise<boolean> {
    const staged = this.layout.stagedDir(token);
    if ((await entriesOf(staged)).length === 0) return false;
    await moveDurably(staged, this.layout.dataDir(token));
    return true;
  }

  /** Safety rule 3: a folder that holds some other etcd's data is not blank, though it has no member of ours. */
  async #refuseOtherEtcd(): Promise<void> {
    const { baseDir, dataRoot, trashRoot, ownDir } = this.layout;
    const below = (await entriesOf(baseDir)).map((name) => path.join(baseDir, name));
    const folders = [baseDir, ...below.filter((folder) => ![dataRoot, trashRoot, ownDir].includes(folder))];
    for (const member of folders.flatMap((folder) => [folder, path.join(folder, 'member')])) {
      if (!existsSync(path.join(member, 'snap/db')) && !existsSync(path.join(member, 'wal'))) continue;
      throw refused(
        `${member} holds the data of an etcd that etcd-manager did not start`,
        'give --data-dir an empty folder, and move that cluster in with --import-from or `etcd-manager-ctl import start`',
      );
    }
  }

  async #hasLog(token: string): Promise<boolean> {
    const files = await entriesOf(path.join(this.layout.dataDir(token), 'member', 'wal'));
    return files.some((file) => file.endsWith('.wal'));
  }

  async #identity(): Promise<Identity> {
    return (await this.#storedIdentity()) ?? this.#newIdentity();
  }

  async #storedIdentity(): Promise<Identity | undefined> {
    const { diskFile } = this.layout;
    const text = (await readIfPresent(diskFile))?.toString();
    return text === undefined ? undefined : parseVersioned(identitySchema, DISK_FORMAT, text, diskFile);
  }

  async #newIdentity(): Promise<Identity> {
    const identity = { diskId: this.runtime.random.token(), volumeId: this.mounted.volumeId };
    await this.#save(identity);
    return identity;
  }

  #save(identity: Identity): Promise<void> {
    return this.#writeOwn(this.layout.diskFile, toJson({ format: DISK_FORMAT, ...identity }));
  }

  async #writeOwn(file: string, content: string): Promise<void> {
    await this.mounted.verify();
    if (await mkdir(this.layout.ownDir, { recursive: true, mode: 0o700 }))
      await syncDirectory(this.layout.baseDir);
    await writeDurably(file, content);
  }
}
