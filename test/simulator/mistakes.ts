import { backupKey } from '../../src/archive/names.js';
import { exclusiveIn } from '../../src/cluster/operations/entry.js';
import { importIn } from '../../src/cluster/operations/import/state.js';
import { restoreIn } from '../../src/cluster/operations/restore/state.js';
import type { ClusterRecord } from '../../src/cluster/record.js';
import { toJson } from '../../src/runtime/json.js';
import { RECORD_KEY } from '../../src/store/record-object.js';
import type { Strike } from './faults.js';
import type { World } from './world.js';

/** What operators do by mistake. Each is told in the trace by its name. */
export const MISTAKES: Record<string, (strike: Strike) => void> = {
  'a second set of hosts starts on the store': ({ world }) => void world.rehearsal.run({ isCalm: false }),

  'every disk is copied, and later put back'({ world, mend }) {
    const { hosts, ledger, archive, operator } = world;
    const shape = () => {
      const { token, epoch, voters, outcomes } = operator.record ?? {};
      const heads = hosts.map(({ disk: { id, data, membership }, urls }) => [
        id,
        data?.memberId,
        data?.head.members,
        membership,
        urls,
      ]);
      const isBusy = exclusiveIn(operator.record) || importIn(operator.record);
      return isBusy ? undefined : toJson([token, epoch, voters, outcomes, heads]);
    };
    const [before, newest, writes] = [shape(), ledger.newest, ledger.writes.length];
    const copies = hosts.map(({ disk }) => Object.assign(disk.clone(), { cloned: disk.cloned }));
    mend(() => {
      // The checks could not say what is right if the members had changed in between.
      if (!before || !newest || shape() !== before || hosts.some(({ destroyed }) => destroyed)) return;
      world.seen.add('every disk went back');
      for (const host of hosts) host.powerOff();
      hosts.forEach((host, at) => (host.disk = copies[at]));
      ledger.wentBack(newest, writes);
      archive.mustBeMadeWhole();
      for (const host of hosts) host.start();
    });
  },

  'the store is emptied'({ world }) {
    world.bucket.objects.clear();
    world.leadership.stored = undefined;
    world.epochs.recordWasDeleted = true;
    world.archive.mustBeMadeWhole();
  },

  'the store is copied, and later put back'({ world, mend }) {
    const { bucket, leadership, epochs } = world;
    const [copy, stored] = [new Map(bucket.objects), leadership.stored];
    mend(() => {
      // A command that has run comes back with the store, and nothing but a daemon's copy of the record remembers it.
      if ([...copy.keys()].some((key) => key.endsWith('_command.json'))) return;
      bucket.objects.clear();
      for (const [key, object] of copy) bucket.objects.set(key, object);
      leadership.stored = stored;
      epochs.recordWasDeleted = true;
      world.archive.mustBeMadeWhole();
    });
  },

  'a backup is damaged'({ world: { archive, bucket, chance } }) {
    const name = (chance.odds(0.7) ? archive.backups.at(-1) : chance.pick(archive.backups))?.name;
    const object = name && bucket.objects.get(backupKey(name, 'data'));
    if (!object) return;
    const body = Buffer.from(object.body);
    body[100] = 1;
    bucket.objects.set(backupKey(name, 'data'), { ...object, body });
    archive.wasTamperedWith = true;
  },

  'a restore is edited into the record'({ world }) {
    const [backup] = world.archive.backups;
    world.forger.edit(({ token, voters, spec }) => {
      const plan = {
        base: backup?.name ?? '',
        fallbacks: [],
        revision: '0',
        timeMs: 0,
        exact: false,
        notes: [],
      };
      const operation = {
        ...{ kind: 'restore', id: FORGED, startedMs: world.wallMs, purpose: 'restore', label: 'a forgery' },
        ...{
          source: { kind: 'stored', plan },
          etcdVersion: spec.etcdVersion,
          phase: 'gathering',
          sealed: false,
        },
        ...{ oldToken: token, oldVoters: voters, survivors: [], token: FORGED, members: [], compared: [] },
      };
      return { operations: [{ ...operation, exclusive: true }] };
    });
  },

  'a later epoch is edited into the record': ({ world }) =>
    world.forger.edit(({ epoch, token, retiredTokens }) => ({
      epoch: epoch + 1,
      token: FORGED,
      retiredTokens: [...retiredTokens, token],
    })),
};

const FORGED = 'forged';

/** Someone who has the bucket's keys and nothing else. */
export class Forger {
  #body: Buffer | undefined;
  hasForged = false;

  constructor(private readonly world: World) {}

  get isRecordForged(): boolean {
    return (
      this.#body !== undefined && this.world.bucket.objects.get(RECORD_KEY)?.body.equals(this.#body) === true
    );
  }

  edit(change: (record: ClusterRecord) => object): void {
    const { bucket, hosts, leadership } = this.world;
    const object = bucket.objects.get(RECORD_KEY);
    // Hosts that have no copy of their own cannot tell a forgery, and have no data to lose by one.
    if (!object || !hosts.every(({ disk }) => disk.record?.signingKey)) return;
    const record = JSON.parse(object.body.toString());
    this.#body = Buffer.from(
      toJson({ ...record, serial: record.serial + 1, nonce: FORGED, ...change(record) }),
    );
    this.hasForged = true;
    void bucket.put(RECORD_KEY, this.#body);
    leadership.isStoreForged = true;
  }

  /** Call it with each version that a daemon writes. */
  check(record: ClusterRecord): void {
    const hasCopy = this.world.hosts.some(({ disk }) => disk.record && disk.data);
    if (restoreIn(record)?.id === FORGED && hasCopy)
      this.world.fail('rule 6', 'a restore that was edited into the record runs');
  }
}
