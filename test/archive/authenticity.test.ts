import { expect } from 'chai';
import fc from 'fast-check';
import { listBackups } from '../../src/api/backups/list.js';
import { describeBackup, listBackupNames } from '../../src/archive/catalog.js';
import { newBackupKey } from '../../src/archive/encryption/keys.js';
import { readBackup } from '../../src/archive/fetch.js';
import { pruneBackups } from '../../src/archive/prune.js';
import { holdsWrongData, recordVerdict } from '../../src/archive/verdicts.js';
import { forkOf } from '../../src/journal/continuity.js';
import { listEntries } from '../../src/journal/entries.js';
import { journalAfter, storedEpochs } from '../../src/journal/reach.js';
import { planOfNamed, reachOf, resolveMoment } from '../../src/journal/resolve.js';
import { mergeSegments } from '../../src/journal/upkeep.js';
import { systemClock } from '../../src/runtime/clock.js';
import { ManagerError } from '../../src/runtime/errors.js';
import { changesOf, timeOf } from '../journal/planted.js';
import { MemoryStore } from '../store/memory-store.js';
import { asMember, asNewHost, keyState, restoredFrom, writerTo } from './keyed.js';
import { collect, failure, lineage } from './workbench.js';

const latest = (store) => resolveMoment(store, { kind: 'latest' });
const byName = (store, name) => readBackup({ store, name }, (_backup, body) => collect(body));
const keysIn = (bucket) => [...bucket.objects.keys()].sort();

describe('an archive with a key', () => {
  let key, offline, next, stranger;
  let bucket, member, early, late;
  before(async () => ([key, offline, next, stranger] = await Promise.all([1, 2, 3, 4].map(newBackupKey))));
  beforeEach(async () => {
    bucket = new MemoryStore();
    member = asMember(bucket, [key], { recipients: [offline] });
    const write = writerTo(member);
    [early, late] = [await write.backup(10), await write.backup(25)];
    for (const first of [11, 21, 31]) await write.segment(first, first + 9);
  });

  it('holds no data, key or recipient in the clear, and restores with any one reader on new hosts', async () => {
    expect(keysIn(bucket).filter((name) => /\.(gz|segment)$/.test(name))).to.be.empty;
    const all = Buffer.concat([...bucket.objects.values()].map(({ body }) => body)).toString('latin1');
    for (const secret of [key.identity, key.recipient, offline.recipient, '\x1f\x8b\x08\x00'])
      expect(all).not.to.include(secret);
    for (const store of [member, asNewHost(bucket, [key]), asNewHost(bucket, [offline])]) {
      const { base, changes } = await restoredFrom(store);
      expect([base.revision, changes]).to.deep.equal([25, changesOf(26, 40)]);
    }
    expect((await latest(member)).notes).to.be.empty;
    expect((await latest(asNewHost(bucket, [offline]))).notes.join()).to.include(`signed by key ${key.id}`);
  });

  it('names a missing or wrong key, and then marks, deletes and writes nothing', async () => {
    const before = keysIn(bucket);
    const state = keyState(key);
    const members = [asMember(bucket, [], { state }), asMember(bucket, [stranger], { state })];
    for (const store of [...members, asNewHost(bucket, []), asNewHost(bucket, [stranger])]) {
      const named = new RegExp(
        `encrypted with backup key ${key.id}, and this host has (no|only ${stranger.id})`,
      );
      await failure(latest(store), 'denied', named);
      await failure(resolveMoment(store, { kind: 'revision', revision: 33n }), 'denied', new RegExp(key.id));
      await failure(byName(store, late), 'denied', named);
      expect((await listBackups(store)).backups.map(({ state }) => state)).to.deep.equal([
        'needs-key',
        'needs-key',
      ]);
      const policy = { hourlyMs: 0, dailyMs: 0 };
      expect((await pruneBackups({ store, policy, pinned: () => [], nowMs: timeOf(1e7) })).removed).to.be
        .empty;
    }
    for (const store of members) {
      await failure(writerTo(store).backup(50), 'denied', /nothing was written/);
      await failure(writerTo(store).segment(41, 50), 'denied', /nothing was written/);
    }
    expect(keysIn(bucket)).to.deep.equal(before);
  });

  it("keeps a lost key's backups past their time, and goes on with a new key", async () => {
    const store = asMember(bucket, [next], { state: keyState(next, key) });
    const [old, newest] = [await writerTo(store).backup(50), await writerTo(store).backup(60)];
    const policy = { hourlyMs: 0, dailyMs: 0 };
    expect(await pruneBackups({ store, policy, pinned: () => [], nowMs: timeOf(1e7) })).to.deep.include({
      removed: [old],
      locked: { count: 2, keyIds: [key.id] },
    });
    expect((await latest(store)).base).to.equal(newest);
    expect(await listBackupNames(bucket)).to.deep.equal([early, late, newest]);
  });

  it('never picks a plain object that appears later, whatever its date', async () => {
    const forger = writerTo(bucket);
    const dated = await forger.backup(900, { text: 'forged' });
    await forger.backup(901, { text: 'forged', takenMs: timeOf(-5000) });
    await writerTo(bucket, { ...lineage, epoch: 9 }).backup(902, { takenMs: timeOf(-6000) });
    await forger.segment(41, 50, 'forged');
    await forger.segment(26, 45, 'forged');
    for (const store of [member, asNewHost(bucket, [key]), asNewHost(bucket, [offline])]) {
      const { plan, changes } = await restoredFrom(store);
      expect([plan.base, changes]).to.deep.equal([late, changesOf(26, 40)]);
      expect(plan.notes.join()).to.include(`backup ${dated} and 2 more objects came later`);
    }
    await failure(latest(asNewHost(bucket, [])), 'denied', new RegExp(key.id));
    await failure(byName(member, dated), 'refused', new RegExp(`${dated} is not signed`));
    expect((await reachOf(member, lineage)).plan.revision).to.equal(40n);
    expect((await journalAfter(member, lineage, 30n)).reaches.revision).to.equal(40n);

    await bucket.delete(
      keysIn(bucket).filter((name) => /\.age$/.test(name) || [early, late].includes(name.split('/')[0])),
    );
    for (const store of [member, asNewHost(bucket, [key])])
      await failure(latest(store), 'refused', /not signed/);
  });

  it('restores what is from before the key by its name, its epoch or its time, and says that nobody signed it', async () => {
    bucket = new MemoryStore();
    const plain = await writerTo(bucket).backup(10);
    await writerTo(bucket).segment(11, 20);
    const { hint } = await failure(latest(asNewHost(bucket, [key])), 'refused', new RegExp(plain));
    expect(hint).to.include('restore epoch-1');
    expect(
      (await restoredFrom(asNewHost(bucket, [key]), { kind: 'latest', epoch: 1 })).changes,
    ).to.have.length(10);
    expect((await latest(asMember(bucket, [key], { state: null }))).revision).to.equal(20n);

    member = asMember(bucket, [key], { state: { ...keyState(key), sinceMs: timeOf(20) } });
    await writerTo(member).segment(21, 30);
    await writerTo(member).backup(25);
    const { plan, changes } = await restoredFrom(member, { kind: 'time', timeMs: timeOf(23) });
    expect([plan.base, changes]).to.deep.equal([plain, changesOf(11, 23)]);
    for (const { notes } of [plan, planOfNamed(member, await describeBackup(member, plain))])
      expect(notes.join()).to.include('is not signed');
    await mergeSegments(member, lineage, await listEntries(member, lineage));
    expect(await listEntries(member, lineage), 'a merge would sign the plain part').to.have.length(2);
  });

  it('refuses by name what someone wrote who knows only the recipients', async () => {
    const forger = writerTo(asMember(bucket, [stranger], { recipients: [key, offline] }));
    const forged = await forger.backup(50, { text: 'forged' });
    await forger.segment(41, 60, 'forged');
    expect(await latest(member)).to.include({ base: late, revision: 40n });
    await failure(byName(member, forged), 'refused', new RegExp(`${forged} is signed by key ${stranger.id}`));
    for (const reader of [key, offline])
      await failure(latest(asNewHost(bucket, [reader])), 'refused', new RegExp(forged));
  });

  it('reads with every key and writes with one, and takes nothing new from a key that is retired', async () => {
    const store = asMember(bucket, [next, key], { state: keyState(next, key) });
    await writerTo(store).segment(41, 50);
    expect((await restoredFrom(store)).changes).to.deep.equal(changesOf(26, 50));
    const newest = await writerTo(store).backup(45);
    await writerTo(member).backup(70, { text: 'leaked' });
    await writerTo(member).segment(51, 80, 'leaked');
    expect(await latest(store)).to.include({ base: newest, revision: 50n });
    await failure(byName(asNewHost(bucket, [key]), newest), 'denied', new RegExp(next.id));
  });

  it('keeps the newest data when an old key comes to write again', async () => {
    const write = writerTo(asMember(bucket, [next, key], { state: keyState(next, key) }));
    const newest = await write.backup(45);
    await write.segment(41, 50);
    const store = asMember(bucket, [key, next], { state: { ...keyState(key, next), changedMs: timeOf(51) } });
    expect(await latest(store)).to.include({ base: newest, revision: 50n });
    const after = await writerTo(store).backup(52);
    await write.backup(70, { text: 'leaked' });
    expect((await latest(store)).base).to.equal(after);
  });

  it("lets a retired key condemn no later key's backup in the mirror", async () => {
    const store = asMember(bucket, [next, key], { state: keyState(next, key) });
    const newest = await writerTo(store).backup(45);
    const verdict = { passed: false, atMs: timeOf(46), error: 'wrong' } as const;
    await recordVerdict(member, newest, verdict, {});
    await recordVerdict(store, late, verdict, {});
    expect((await describeBackup(store, newest)).drill).to.deep.equal({ ...verdict, isCopyOnly: true });
    expect((await describeBackup(store, late)).drill).to.deep.equal(verdict);
  });

  it('believes a mark of wrong data only if it is signed', async () => {
    const wrong = { passed: false, atMs: timeOf(46), error: 'wrong', isWrongData: true } as const;
    const passed = { passed: true, atMs: timeOf(47), revision: 25n, keyCount: 1 } as const;
    await recordVerdict(bucket, late, wrong, {});
    expect(holdsWrongData(await describeBackup(member, late))).to.equal(false);
    await recordVerdict(member, late, passed, {});
    expect((await describeBackup(member, late)).drill).to.deep.equal(passed);

    await recordVerdict(bucket, late, wrong, {});
    await recordVerdict(member, late, wrong, {});
    expect((await describeBackup(member, late)).drill).to.deep.equal(wrong);
    await failure(recordVerdict(member, late, passed, {}), 'damaged', /holds wrong data/);
  });

  it('lets no stray object raise the revision or the epoch of a restore out of range', async () => {
    const [{ key: name }] = await listEntries(member, lineage);
    await bucket.put(name.replace(/-\d{19}-/, `-${'9'.repeat(19)}-`), 'renamed');
    const far = { ...lineage, epoch: Number.MAX_SAFE_INTEGER };
    await writerTo(bucket, far).backup(9e18, { takenMs: timeOf(-5000) });
    await writerTo(bucket, { ...lineage, epoch: 3 }).backup(5e9, { takenMs: timeOf(-6000) });
    for (const store of [member, asNewHost(bucket, [offline])])
      expect(await storedEpochs(store)).to.include({ highestRevision: 5_000_000_000n, highestEpoch: 3 });
  });

  it('says that the disks went back only on the word of a segment that is authentic', async () => {
    const forkAt = (revision) =>
      forkOf({ linearizableRevision: async () => revision } as never, {
        store: member,
        lineage,
        clock: systemClock,
      });
    expect(await forkAt(35n)).to.include('the disks went back');
    const { key: last } = (await listEntries(member, lineage)).at(-1);
    const renamed = last.replace(/0031-(\d+)0040/, '0900-$10999');
    bucket.objects.set(renamed, bucket.objects.get(last));
    expect(await forkAt(40n))
      .to.include(`${renamed} is not authentic`)
      .and.not.include('went back');
  });

  it("names the key file that could not be read, where a backup's key is missing", async () => {
    const store = { ...member, keyring: { keys: [], recipients: [], problem: '/k2 does not exist' } };
    await failure(latest(store), 'denied', /keys could not be read: \/k2 does not exist/);
  });

  it('does not take for its own the genuine backups of another cluster with the same key', async () => {
    const events = { clusterUid: 'other', epoch: 1, token: 'events' };
    const name = await writerTo(asMember(bucket, [key], { clusterName: 'etcd-events' }), events).backup(70);
    expect((await latest(asNewHost(bucket, [key]))).base).to.equal(late);
    await writerTo(member, { ...events, token: 'staging' }).backup(80);
    expect((await latest(member)).base).to.equal(late);
    expect(planOfNamed(member, await describeBackup(member, name)).notes.join()).to.include('etcd-events');
  });

  it('refuses by name an object that was renamed', async () => {
    const copy = (from, to) => bucket.objects.set(to, bucket.objects.get(from));
    const renamed = late.replace('T10', 'T11');
    for (const name of keysIn(bucket).filter((name) => name.startsWith(early)))
      copy(name, name.replace(early, renamed));
    await failure(byName(member, renamed), 'damaged', new RegExp(`${renamed} is not authentic`));
    const { key: last } = (await listEntries(member, lineage)).at(-1);
    const sooner = last.replace(String(timeOf(40)), String(timeOf(31)));
    copy(last, sooner);
    await failure(
      resolveMoment(member, { kind: 'time', timeMs: timeOf(32) }),
      'damaged',
      new RegExp(`${sooner} is not authentic`),
    );
  });

  it('gives no altered data, whatever is changed, cut, swapped, renamed, replayed or removed', async () => {
    // What a forger has at hand: plain objects, his own key's, and genuine ones of an earlier epoch.
    const spare = new MemoryStore();
    const earlier = { ...lineage, epoch: 0, token: 'zero' };
    for (const write of [
      writerTo(spare),
      writerTo(asMember(spare, [stranger])),
      writerTo(asMember(spare, [key], { recipients: [offline] }), earlier),
    ]) {
      await write.backup(25, { text: 'other' });
      for (const first of [21, 31, 41]) await write.segment(first, first + 9, 'other');
    }
    const spares = [...spare.objects];
    const genuine = [...bucket.objects];
    const folderOf = (name) => name.slice(0, name.lastIndexOf('/'));
    const MISDEEDS = {
      flip: (objects, [name, object], _other, at) => {
        const body = Buffer.from(object.body);
        body[at % body.length] ^= 1 << (at % 8);
        objects.set(name, { ...object, body });
      },
      cut: (objects, [name, object], _other, at) =>
        objects.set(name, { ...object, body: object.body.subarray(0, at % object.body.length) }),
      remove: (objects, [name]) => objects.delete(name),
      swap: (objects, [name, object], _other, at) => {
        const [otherName, other] = genuine[at % genuine.length];
        objects.set(name, other).set(otherName, object);
      },
      replace: (objects, [name], [, other]) => objects.set(name, other),
      replaceFolder: (objects, [name], [otherName]) => {
        for (const [each] of genuine) if (folderOf(each) === folderOf(name)) objects.delete(each);
        for (const [each, object] of spares)
          if (folderOf(each) === folderOf(otherName))
            objects.set(each.replace(folderOf(each), folderOf(name)), object);
      },
      redate: (objects, [name, object], _other, at) =>
        objects.set(name.replace(/-\d{13}\./, `-${timeOf(at % 50)}.`), object),
      rename: (objects, [name, object]) => objects.set(name.replace(/0031-(\d+)0040/, '0041-$10050'), object),
      plant: (objects, _target, [otherName]) => {
        for (const [each, object] of spares)
          if (folderOf(each) === folderOf(otherName) && !each.includes('zero')) objects.set(each, object);
      },
    };
    const misdeed = fc.tuple(
      fc.constantFrom(...Object.keys(MISDEEDS)),
      fc.nat(genuine.length - 1),
      fc.nat(spares.length - 1),
      fc.nat(1e6),
    );
    const moment = fc.oneof(
      fc.constant({ kind: 'latest' }),
      fc.bigInt(10n, 45n).map((revision) => ({ kind: 'revision', revision })),
      fc.integer({ min: 10, max: 45 }).map((n) => ({ kind: 'time', timeMs: timeOf(n) })),
    );
    const outcomes = { restored: 0, refused: 0 };
    const property = fc.asyncProperty(
      fc.array(misdeed, { minLength: 1, maxLength: 4 }),
      moment,
      fc.constantFrom('member', 'offline'),
      async (misdeeds, moment, reader) => {
        const spoilt = new MemoryStore();
        for (const [name, object] of genuine) spoilt.objects.set(name, object);
        for (const [kind, target, other, at] of misdeeds)
          MISDEEDS[kind](spoilt.objects, genuine[target], spares[other], at);
        const state = { ...keyState(key), sinceMs: timeOf(-100) };
        const store = reader === 'member' ? asMember(spoilt, [key], { state }) : asNewHost(spoilt, [offline]);
        const result = await restoredFrom(store, moment).catch((error) => {
          if (!(error instanceof ManagerError)) throw error;
        });
        // New hosts cannot know when the key came, so a moment that only plain data has is offered, with a warning.
        const isWarned =
          reader !== 'member' && moment.kind !== 'latest' && /is not signed/.test(result?.plan.notes.join());
        outcomes[result ? 'restored' : 'refused'] += 1;
        if (!result || isWarned) return;
        const { plan, base, changes } = result;
        // A whole backup of an earlier epoch, under its own name, is that epoch's data and says so.
        if (plan.lineage.epoch === 0)
          return void expect(spare.objects.has(`${plan.base}/etcd-manager.json`)).to.be.true;
        expect(base.text).to.equal('the secret');
        expect(changes).to.deep.equal(changesOf(base.revision + 1, Number(plan.revision)));
        if (moment.kind === 'revision') expect(plan.revision).to.equal(moment.revision);
        if (moment.kind === 'time') expect(timeOf(plan.revision)).to.be.at.most(moment.timeMs);
      },
    );
    await fc.assert(property, { seed: 16, numRuns: Number(process.env.RUNS ?? 150) });
    expect(Math.min(outcomes.restored, outcomes.refused), 'both outcomes are common').to.be.above(20);
  });
});
