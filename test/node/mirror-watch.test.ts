import { expect } from 'chai';
import { no, unknown, yes } from '../../src/cluster/known.js';
import { plan } from '../../src/cluster/planner.js';
import { Heartbeat } from '../../src/leader/heartbeat.js';
import { MirrorWatch } from '../../src/node/mirror-watch.js';
import { systemClock } from '../../src/runtime/clock.js';
import { ManagerError } from '../../src/runtime/errors.js';
import { readPause, readSpec, writeCreatedMarker } from '../../src/store/control-files.js';
import { copyRecord, readRecord } from '../../src/store/record-object.js';
import { writerTo } from '../archive/keyed.js';
import { failure } from '../archive/workbench.js';
import { queued, restoreOf } from '../cluster/restore-play.js';
import { blankHosts, threeVoters, waitOf } from '../cluster/story.js';
import { MemoryStore } from '../store/memory-store.js';

const DOWN = new ManagerError('unavailable', 'no answer');

describe("the mirror's control files", () => {
  const record = { ...threeVoters().record, signingKey: 'key' };
  const restored = { ...record, epoch: 2, token: 'two', retiredTokens: [record.token], signingKey: 'other' };
  let store, mirror, later;
  beforeEach(() => ([store, mirror, later] = [new MemoryStore(), new MemoryStore(), []]));

  async function watchOf(own?) {
    const parts = { clusterName: 'etcd', store, mirror, clock: systemClock, own: () => own, onChange() {} };
    const onLaterEpoch = async ({ record }) => void later.push(record.epoch);
    const watch = new MirrorWatch({ ...parts, onLaterEpoch, heartbeat: new Heartbeat(parts) });
    await watch.refresh();
    return watch;
  }

  it('are copied without the signing key, and again if the mirror loses them', async () => {
    const watch = await watchOf({ ...record, paused: true });
    expect([await watch.copyControl(false), await watch.copyControl(true)]).to.deep.equal([true, false]);
    expect([await readSpec(mirror), await readPause(mirror)]).to.deep.equal([record.spec, true]);
    expect((await readRecord(mirror)).isSignedWith('key')).to.equal(true);
    expect([...mirror.objects.values()].map(({ body }) => body).join()).not.to.include('signingKey');
    mirror.objects.clear();
    await watch.refresh();
    expect(await watch.copyControl(false)).to.equal(true);
  });

  it("never replace another cluster's, or a later epoch's until that is overruled", async () => {
    await writeCreatedMarker(mirror, 0);
    await failure((await watchOf(record)).copyControl(true), 'refused', /another cluster's backup store/);
    for (const other of [{ ...record, clusterUid: 'other', token: 'other' }, restored]) {
      await copyRecord(mirror, other);
      await failure((await watchOf(record)).copyControl(true), 'refused', /another cluster or history/);
    }
    await (await watchOf({ ...record, epoch: 3 })).copyControl(true);
    expect((await readRecord(mirror)).record.epoch).to.equal(3);
  });

  it('stand in for a first store without a record only on hosts that have none', async () => {
    await copyRecord(mirror, record);
    expect(await (await watchOf(record)).readRecord()).to.equal(undefined);
    const watch = await watchOf();
    expect(await watch.readRecord()).to.nested.include({ 'record.token': record.token, version: undefined });
    expect([watch.view().standsIn, watch.life().is]).to.deep.equal([true, 'unknown']);
  });

  it('tell old hosts of a later epoch, which their own store cannot take back', async () => {
    await Promise.all([copyRecord(store, record), copyRecord(mirror, restored)]);
    expect([(await (await watchOf(record)).readRecord()).record.epoch, later]).to.deep.equal([2, [2]]);
    mirror.failure = DOWN;
    await failure((await watchOf({ ...record, overtakenBy: 2 })).readRecord(), 'unavailable', /later epoch/);
    expect((await (await watchOf(record)).readRecord()).record.epoch).to.equal(1);
  });

  it('stop an empty cluster while the mirror holds backups or cannot be read', async () => {
    const seeing = async () => blankHosts().stored({ mirror: (await watchOf()).view() });
    expect(plan(await seeing()).reason).to.include('forming a new cluster');
    const name = await writerTo(mirror).backup(5);
    expect(waitOf(plan(await seeing()))).to.include(`holds backups of a cluster; the newest is ${name}`);
    mirror.failure = DOWN;
    for (const story of [await seeing(), queued(await seeing(), name)])
      expect(waitOf(plan(story))).to.include('cannot be read: no answer');
    expect(() => restoreOf(blankHosts().stored({ mirror: { earlier: unknown('down') } }))).to.throw(
      'cannot be read',
    );
    const withBackups = (await seeing()).stored({ newestBackup: yes(name), record: no });
    expect(restoreOf(withBackups).summary).to.include('restore');
    expect(plan(threeVoters().stored({ mirror: (await watchOf()).view() })).kind).to.equal('pass');
  });
});
