import { writeFileSync } from 'node:fs';
import { expect } from 'chai';
import { listBackups } from '../../src/api/backups/list.js';
import { reportOnBackups } from '../../src/api/backups/report.js';
import { describeBackup, isGood, listBackupNames } from '../../src/archive/catalog.js';
import { newBackupKey } from '../../src/archive/encryption/keys.js';
import { backupKey } from '../../src/archive/names.js';
import { condemn, recordVerdict } from '../../src/archive/verdicts.js';
import { listEntries } from '../../src/journal/entries.js';
import { storedEpochs } from '../../src/journal/reach.js';
import { resolveMoment } from '../../src/journal/resolve.js';
import { mergeSegments } from '../../src/journal/upkeep.js';
import { MirrorKeeper } from '../../src/node/mirror-keeper.js';
import { openMirror } from '../../src/options/other-store.js';
import { systemClock } from '../../src/runtime/clock.js';
import { ManagerError } from '../../src/runtime/errors.js';
import { silentLog } from '../../src/runtime/log.js';
import { systemRandom } from '../../src/runtime/random.js';
import { asMember, asNewHost, restoredFrom, writerTo } from '../archive/keyed.js';
import { altered, failure, lineage, until } from '../archive/workbench.js';
import { FakeGcs } from '../cloud-bed/gcs.js';
import { scratchDir } from '../ctl/run-ctl.js';
import { ACCOUNT, startAzurite } from '../parts/azurite.js';
import { needs } from '../parts/needs.js';
import { changesOf, timeOf } from '../journal/planted.js';
import { MemoryStore } from '../store/memory-store.js';

const DAY_MS = 86_400_000;
const DOWN = new ManagerError('unavailable', 'no answer');

describe('the mirror', () => {
  let key, offline, first, second, store, mirror, both, write, early, late;
  let keeper, stop, nowMs, controlFailure;
  const keysIn = (bucket) => [...bucket.objects.keys()].sort();
  const spoil = (bucket, name) => (bucket.objects.get(name).body[300] ^= 1);
  const isInStep = () => keeper.facts().behindSinceMs === undefined && keeper.facts().backupsToCopy === 0;

  function start() {
    const ending = new AbortController();
    keeper = new MirrorKeeper({
      store,
      mirror,
      copyControl: async () => {
        if (controlFailure) throw controlFailure;
      },
      duty: () => ({ lineage, pinned: [] }),
      retention: { hourlyMs: DAY_MS, dailyMs: 30 * DAY_MS },
      journalRetentionMs: DAY_MS,
      clock: { ...systemClock, wallMs: () => nowMs },
      random: systemRandom,
      log: silentLog,
    });
    const running = keeper.run(ending.signal);
    stop = () => (ending.abort(), running);
  }

  /** One whole round of a new holder of the duty. A store in memory answers at once, so the rest follows its copies. */
  async function round() {
    start();
    await until(isInStep);
    await new Promise((resolve) => setImmediate(resolve));
    await stop();
  }

  before(async () => ([key, offline] = [await newBackupKey(), await newBackupKey()]));
  beforeEach(async () => {
    [first, second, nowMs, controlFailure] = [new MemoryStore(), new MemoryStore(), timeOf(100), undefined];
    const put = (name, body, call) =>
      call?.condition ? expect.fail('a conditional write') : second.put(name, body);
    store = asMember(first, [key], { recipients: [offline] });
    mirror = asMember(altered(second, { put }), [key]);
    both = asMember(first, [key], { mirror });
    write = writerTo(store);
    [early, late] = [await write.backup(10), await write.backup(25)];
    for (const from of [11, 21, 31]) await write.segment(from, from + 9);
    await round();
  });
  afterEach(() => stop());

  it('gets every object, with no conditional write, and restores alone with the offline key', async () => {
    expect(keysIn(second)).to.deep.equal(keysIn(first));
    const newHost = asNewHost(new MemoryStore(), [offline], asNewHost(second, [offline]));
    expect((await restoredFrom(newHost)).changes).to.deep.equal(changesOf(26, 40));
    expect(await storedEpochs(newHost)).to.deep.include({ highestRevision: 40n, highestEpoch: 1 });
    expect((await listBackups(newHost)).backups.map(({ inMirrorOnly }) => inMirrorOnly)).to.deep.equal([
      true,
      true,
    ]);
  });

  describe('in another cloud, with variables of its own', () => {
    needs('azurite');
    const scratch = scratchDir();
    const KINDS = {
      async gs() {
        const gcs = await FakeGcs.start();
        return [
          `gs://${gcs.bucket()}/main`,
          { STORAGE_EMULATOR_HOST: gcs.server.url },
          () => gcs.server.close(),
        ];
      },
      async azureblob() {
        const azurite = await startAzurite();
        return [
          `azureblob://${ACCOUNT}/${await azurite.container()}/main`,
          azurite.env,
          () => azurite.stop(),
        ];
      },
    };
    for (const [kind, begin] of Object.entries(KINDS)) {
      it(`restores alone from ${kind}://`, async () => {
        const [mirrorStore, variables, end] = await begin();
        try {
          writeFileSync(
            scratch.path('env'),
            Object.entries(variables)
              .map((each) => each.join('='))
              .join('\n'),
          );
          const ofFirstStore = { AZURE_STORAGE_ACCOUNT: 'first', AZURE_STORAGE_SAS_TOKEN: 'first' };
          const objects = await openMirror({ mirrorStore, mirrorEnvFile: scratch.path('env') }, ofFirstStore);
          mirror = asMember(objects, [key]);
          await round();
          expect((await restoredFrom(asNewHost(objects, [offline]))).changes).to.deep.equal(
            changesOf(26, 40),
          );
          objects.close();
        } finally {
          await end();
        }
      });
    }
  });

  it('says how far behind it is during an outage, and catches up afterwards', async () => {
    start();
    await until(isInStep);
    second.failure = DOWN;
    keeper.entryStored(await write.segment(41, 50));
    await until(() => keeper.facts().lastError);
    nowMs += 60_000;
    keeper.entryStored(await write.segment(51, 60));
    await write.backup(55);
    keeper.backupStored();
    expect(keeper.facts()).to.include({ behindSinceMs: timeOf(100), lastError: 'no answer' });
    expect((await reportOnBackups(both, { since: '' })).mirror).to.include({ error: 'no answer' });
    expect((await resolveMoment(both, { kind: 'latest' })).notes.join()).to.include(
      'was not used: no answer',
    );
    second.failure = undefined;
    await until(() => isInStep() && !keeper.facts().lastError);
    expect(keysIn(second)).to.deep.equal(keysIn(first));
  });

  it('holds up no plan while it hangs', async () => {
    const never = () => new Promise(() => {});
    const hanging = asMember(altered(second, { listFolders: never, list: never, get: never }), [key]);
    expect((await restoredFrom(asMember(first, [key], { mirror: hanging }))).plan.revision).to.equal(40n);
  });

  it("is not written to while it is another cluster's", async () => {
    second.objects.clear();
    controlFailure = new ManagerError('refused', "it is another cluster's");
    start();
    await until(() => keeper.facts().lastError);
    await stop();
    expect(keysIn(second)).to.be.empty;
  });

  it('loses nothing when the first store is emptied, and applies retention by its own contents', async () => {
    const before = keysIn(second);
    first.objects.clear();
    await round();
    expect(keysIn(second)).to.deep.equal(before);
    nowMs += 3 * DAY_MS;
    const newest = await write.backup(40, { takenMs: nowMs - 2 * DAY_MS });
    await round();
    expect(await listBackupNames(second)).to.deep.equal([early, newest]);
    expect(await listEntries(second, lineage)).to.be.empty;
  });

  it('follows a merge', async () => {
    await mergeSegments(store, lineage, await listEntries(store, lineage));
    await round();
    await round();
    expect(keysIn(second)).to.deep.equal(keysIn(first));
    expect(await listEntries(second, lineage)).to.have.length(1);
  });

  it('takes neither damage nor a forgery from the first store', async () => {
    const before = new Map([...second.objects].map(([name, { body }]) => [name, Buffer.from(body)]));
    const spoilt = await write.backup(50);
    spoil(first, backupKey(spoilt, 'encrypted'));
    spoil(first, (await write.segment(41, 50)).key);
    await writerTo(first).backup(900);
    await writerTo(first).segment(890, 900);
    await writerTo(asMember(first, [await newBackupKey()], { recipients: [key] })).backup(901);
    await first.put(backupKey(late, 'encrypted'), 'cut');
    await first.put(backupKey(early, 'failed'), '{"format":1,"passed":false,"atMs":1,"error":"says who"}');
    await first.put((await listEntries(first, lineage))[0].key, 'cut');
    await round();
    expect(new Map([...second.objects].map(([name, { body }]) => [name, body]))).to.deep.equal(before);
    expect(isGood(await describeBackup(store, spoilt))).to.be.false;
    expect((await reportOnBackups(both, { since: '' })).mirror).to.include({
      backups: 2,
      missingSegments: 2,
    });
  });

  it('gives a restore what is damaged or missing in the first store', async () => {
    const [, middle, last] = await listEntries(store, lineage);
    spoil(first, middle.key);
    first.objects.delete(last.key);
    spoil(first, backupKey(late, 'encrypted'));
    const { hint } = await failure(restoredFrom(both), 'damaged', new RegExp(late));
    expect(hint).to.include('run the command again');
    const { plan, changes } = await restoredFrom(both);
    expect([plan.base, changes]).to.deep.equal([late, changesOf(26, 40)]);
  });

  it('keeps its mark on wrong data when the first store has lost that, and passes a drill', async () => {
    await recordVerdict(store, late, { passed: false, atMs: 1, error: 'diverged', isWrongData: true }, {});
    await round();
    first.objects.delete(backupKey(late, 'failed'));
    await recordVerdict(store, late, { passed: true, atMs: 2, revision: 25n, keyCount: 1 }, {});
    await round();
    expect(isGood(await describeBackup(mirror, late))).to.equal(false);
  });

  it('replaces its own damaged copy, and shares a verdict on the data itself', async () => {
    spoil(second, backupKey(early, 'encrypted'));
    await condemn({ store: mirror, name: early }, 'flipped', undefined, { isCopyOnly: true });
    await condemn({ store, name: late }, 'its member had diverged', undefined);
    expect((await resolveMoment(both, { kind: 'latest' })).base).to.equal(early);
    await round();
    const { base, changes } = await restoredFrom(mirror);
    expect([base.revision, changes]).to.deep.equal([10, changesOf(11, 40)]);
  });
});
