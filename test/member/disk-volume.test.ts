import fs, { mkdirSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import path from 'node:path';
import { expect } from 'chai';
import { AS_READ } from '../../src/cluster/record.js';
import { encodeRecord } from '../../src/cluster/record-format.js';
import type { DiskVolume } from '../../src/member/disk-volume.js';
import { threeVoters, TOKEN } from '../cluster/story.js';
import { MEMBERSHIP, useDisks, volumeOn, writeLog, writeMemberFiles } from './scratch-volume.js';

const faultOf = (work: Promise<unknown>) =>
  work.then(
    () => expect.fail('it did not fail'),
    (error) => error,
  );

/** Every change to a volume ends in a rename or a removal. This lets so many through, and says if that was all. */
async function survives(steps: number, work: () => Promise<unknown>): Promise<boolean> {
  const crash = new Error('crash');
  const [{ rename }, promises] = [fs, { ...fs.promises }];
  fs.rename = (from, to, done) => (steps-- > 0 ? rename(from, to, done) : done(crash));
  for (const name of ['rename', 'rm'])
    fs.promises[name] = (...args) => (steps-- > 0 ? promises[name](...args) : Promise.reject(crash));
  syncBuiltinESMExports();
  try {
    await work();
    return true;
  } catch (error) {
    if (error !== crash) throw error;
    return false;
  } finally {
    fs.rename = rename;
    Object.assign(fs.promises, { rename: promises.rename, rm: promises.rm });
    syncBuiltinESMExports();
  }
}

describe("a member's volume", () => {
  const newDisk = useDisks();
  const reopened = ({ layout }: DiskVolume, host?) => volumeOn(layout.baseDir, host);
  const keptLogs = ({ layout }: DiskVolume) =>
    readdirSync(layout.baseDir, { recursive: true, encoding: 'utf8' })
      .filter((file) => file.endsWith('.wal'))
      .map((file) => readFileSync(path.join(layout.baseDir, file), 'utf8'));

  async function withData(membership = MEMBERSHIP, host?): Promise<DiskVolume> {
    const volume = volumeOn(newDisk(), host);
    await volume.enter(membership);
    writeLog(volume);
    await volume.read();
    return volume;
  }

  /** Crashes the work before each of its steps in turn, and gives what the next daemon finds each time. */
  async function* crashing(
    prepare: () => Promise<DiskVolume>,
    work: (volume: DiskVolume) => Promise<unknown>,
  ) {
    for (let steps = 0, done = false; !done; steps += 1) {
      const volume = await prepare();
      const { diskId } = JSON.parse(readFileSync(volume.layout.diskFile, 'utf8'));
      done = await survives(steps, () => work(volume));
      expect(done && steps < 2, 'the work was never cut short').to.equal(false);
      const found = await reopened(volume).read();
      yield { volume, found, isSameDisk: found.diskId === diskId, done };
    }
  }

  for (const folder of ['member/wal', 'default.etcd/member/wal', 'wal']) {
    it(`is not blank with another etcd's ${folder} on it`, async () => {
      const baseDir = newDisk();
      mkdirSync(path.join(baseDir, folder), { recursive: true });
      const error = await volumeOn(baseDir)
        .read()
        .catch((error) => error);
      expect(error.message).to.include('an etcd that etcd-manager did not start');
    });
  }

  it('lets no etcd start on a log whose database is gone', async () => {
    const volume = await withData();
    rmSync(path.join(volume.layout.dataDir(TOKEN), 'member/snap/db'));
    expect((await volume.read()).damage).to.match(/database .* is missing/);
    expect(await volume.mayStart(TOKEN)).to.equal(false);
  });

  describe('after a crash at any step', () => {
    it('of entering is still blank, or a member that may start', async () => {
      const blank = async () => {
        const volume = volumeOn(newDisk());
        await volume.read();
        return volume;
      };
      for await (const { volume, found, isSameDisk, done } of crashing(blank, (it) => it.enter(MEMBERSHIP))) {
        expect(isSameDisk).to.equal(true);
        expect(found.membership).to.eql(done ? MEMBERSHIP : undefined);
        expect(await volume.mayStart(TOKEN)).to.equal(done);
      }
    });

    it('of entering with staged data is blank with that data still staged, or a member that has it', async () => {
      const staged = async () => {
        const volume = volumeOn(newDisk());
        await volume.read();
        writeMemberFiles(volume.layout.stagedDir(TOKEN), 'restored');
        return volume;
      };
      const outcomes = [];
      const enter = (volume: DiskVolume) => volume.enterStaged(MEMBERSHIP);
      for await (const { volume, found, isSameDisk, done } of crashing(staged, enter)) {
        expect([isSameDisk, keptLogs(volume)]).to.eql([true, ['restored']]);
        expect(readdirSync(volume.layout.stagedRoot)).to.eql(found.membership ? [] : [TOKEN]);
        expect(await volume.mayStart(TOKEN)).to.equal(found.membership !== undefined);
        outcomes.push(done ? 'done' : found.membership ? 'between' : 'blank');
      }
      expect(outcomes.join()).to.match(/^(blank,)+(between,)+done$/);
    });

    it('of setting aside has all its data, either in use or in the trash', async () => {
      const outcomes = [];
      for await (const { volume, found, isSameDisk } of crashing(withData, (it) => it.setAside())) {
        expect([isSameDisk, found.pristine, keptLogs(volume)]).to.eql([true, false, ['writes']]);
        expect(readdirSync(volume.layout.dataRoot)).to.eql(found.membership ? [TOKEN] : []);
        outcomes.push(await volume.mayStart(TOKEN));
      }
      expect(outcomes.join()).to.match(/^true(,false){2,}$/);
    });

    it('of finding its data gone is a blank disk with another id', async () => {
      const emptied = async () => {
        const volume = await withData();
        rmSync(volume.layout.dataRoot, { recursive: true });
        expect(await volume.mayStart(TOKEN)).to.equal(false);
        return volume;
      };
      for await (const { found, isSameDisk } of crashing(emptied, (it) => it.read()))
        expect([found.membership, isSameDisk]).to.eql([undefined, false]);
    });
  });

  it('stays blank when told to enter with staged data that is not there', async () => {
    const volume = volumeOn(newDisk());
    expect((await faultOf(volume.enterStaged(MEMBERSHIP))).code).to.equal('not-found');
    expect((await volume.read()).membership).to.equal(undefined);
  });

  it('founds a cluster only until etcd has written', async () => {
    const volume = await withData({ ...MEMBERSHIP, founding: true });
    rmSync(volume.layout.dataRoot, { recursive: true });
    expect(await volume.mayStart(TOKEN)).to.equal(false);
  });

  it('keeps what it set aside before under the same token', async () => {
    const volume = await withData();
    await volume.setAside();
    await volume.enter(MEMBERSHIP);
    writeLog(volume, 'later writes');
    await volume.setAside();
    expect(keptLogs(volume)).to.have.members(['writes', 'later writes']);
  });

  it('is not taken for blank without a good state file, under another name, or when it is not mounted', async () => {
    const volume = await withData();
    const unmounted = { verify: () => Promise.reject(new Error('not mounted')) };
    expect((await faultOf(reopened(volume, unmounted).read())).message).to.equal('not mounted');
    expect((await faultOf(reopened(volume, { name: 'etcd-b' }).read())).code).to.equal('refused');
    for (const content of ['not a state', '']) {
      writeFileSync(volume.layout.stateFile, content);
      expect((await faultOf(volume.read())).code).to.equal('damaged');
    }
    truncateSync(volume.layout.stateFile, 2 ** 30);
    expect((await faultOf(volume.read())).message).to.include('state is larger than 16 MiB');
    expect(readdirSync(volume.layout.dataRoot)).to.eql([TOKEN]);
  });

  it('knows a copy of itself on another volume', async () => {
    const volume = await withData(MEMBERSHIP, { volumeId: 'vol-1' });
    const [original, copy] = [await volume.read(), await reopened(volume, { volumeId: 'vol-2' }).read()];
    expect([original.cloned, copy.cloned]).to.eql([false, true]);
    expect(copy.diskId).not.to.equal(original.diskId);
  });

  it('keeps the record, and never overwrites one of a newer format', async () => {
    const volume = volumeOn(newDisk());
    const { record } = threeVoters();
    await volume.writeRecord(record);
    expect(await reopened(volume).readRecord()).to.eql({ ...record, [AS_READ]: encodeRecord(record) });
    writeFileSync(volume.layout.recordFile, '{"format":99}');
    await faultOf(volume.readRecord());
    await faultOf(volume.writeRecord(record));
    expect(readFileSync(volume.layout.recordFile, 'utf8')).to.equal('{"format":99}');
  });
});
