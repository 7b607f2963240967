import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { MixedCluster } from '../../src/kops/mixed-cluster.js';
import { Layout } from '../../src/member/layout.js';
import { AddressBook } from '../../src/network/address-book.js';
import { silentLog } from '../../src/runtime/log.js';
import { systemRandom } from '../../src/runtime/random.js';
import { queueRestore } from '../../src/store/commands.js';
import { writeCreatedMarker } from '../../src/store/control-files.js';
import { SteppedClock } from '../election/stepped-clock.js';
import { MemoryStore } from '../store/memory-store.js';

const NAMES = ['etcd-a', 'etcd-b', 'etcd-c'];
const infoOf = (id: string) => ({ id, endpoints: [`10.0.0.${NAMES.indexOf(id) + 1}:3996`] });
const failureOf = (call: Promise<unknown>) => call.then(() => 'no failure').catch(({ message }) => message);

describe("etcd-b's part among kOps' daemons", () => {
  let dir, clock, store, member, answering, expected, mixed;

  async function start() {
    const book = new AddressBook({ ownName: 'etcd-b', clock, onChange() {} });
    book.discovered(NAMES.map((name, index) => ({ name, host: `10.0.0.${index + 1}`, port: 3996 })));
    const call = async (name) => answering[name] ?? Promise.reject(new Error('connection refused'));
    const link = { self: { name: 'etcd-b', host: '10.0.0.2', port: 3996 }, book, heard() {}, call };
    const parts = { link, clock, store, random: systemRandom, log: silentLog, onChange() {} };
    mixed = new MixedCluster({
      ...parts,
      clusterName: 'etcd',
      layout: new Layout(dir),
      expectedNames: () => expected,
      member: () => member,
    });
    await mixed.open();
    await mixed.pinger.pingAll();
  }

  const go = (name) => ({ info: infoOf(name) });
  const ours = (name, census = []) => ({ info: infoOf(name), greeting: { serving: true, census } });
  const notify = (...names) =>
    mixed.kopsMember.notified({ view: { leadershipToken: 'token', healthy: names.map(infoOf) } });

  beforeEach(async () => {
    dir = mkdtempSync(path.join(tmpdir(), 'mixed-'));
    mkdirSync(new Layout(dir).ownDir);
    [clock, store] = [new SteppedClock(), new MemoryStore()];
    await clock.pass(1_000_000);
    await writeCreatedMarker(store, 0);
    const membership = { token: 'token', nodes: NAMES.map((name) => ({ name })) };
    member = { membership, disk: { holds: 'member' }, lastProbe: { serving: true } };
    answering = { 'etcd-a': go('etcd-a'), 'etcd-c': go('etcd-c') };
    expected = NAMES;
  });
  afterEach(async () => {
    await mixed.known.save();
    rmSync(dir, { recursive: true });
  });

  it('holds nothing on a volume of its own', async () => {
    member.record = { token: 'token', retiredTokens: [], voters: [], operations: [] };
    answering = { 'etcd-a': ours('etcd-a') };
    await start();
    expect([mixed.hold(), mixed.handover()]).to.eql([undefined, undefined]);
  });

  it('holds for members that joined after its own, also where the cloud names them only later', async () => {
    member.membership.nodes = [{ name: 'etcd-b' }];
    [answering, expected] = [{}, undefined];
    await start();
    expected = NAMES;
    expect(mixed.hold().reason).to.contain('etcd-a and etcd-c');
  });

  it('leads once the lowest name has been silent for a minute, and goes on holding', async () => {
    await start();
    delete answering['etcd-a'];
    await clock.pass(59_000);
    await mixed.pinger.pingAll();
    expect(mixed.hold().leader).to.equal('etcd-a');
    await clock.pass(2000);
    expect(mixed.hold()).to.include({ leader: 'etcd-b', backupDaemon: 'etcd-b' });
    expect(mixed.hold().advice.join()).to.contain('member lost etcd-a');
  });

  it('remembers a silent Go daemon across its own restart', async () => {
    await start();
    await mixed.known.save();
    member.record = { token: 'token', retiredTokens: [], voters: [], operations: [] };
    answering = { 'etcd-c': ours('etcd-c') };
    await start();
    expect(mixed.hold().reason).to.match(/^etcd-a still runs/);
  });

  it("takes another daemon's word that a silent host is ours", async () => {
    answering = { 'etcd-c': ours('etcd-c') };
    await start();
    expect(mixed.hold().reason).to.match(/^etcd-a may still run/);
    answering = { 'etcd-c': ours('etcd-c', [{ name: 'etcd-a', kind: 'ours', sinceMs: 5 }]) };
    await mixed.pinger.pingAll();
    expect(mixed.hold()).to.equal(undefined);
  });

  it('gives up only a silent host, and holds again if that returns', async () => {
    answering = { 'etcd-c': ours('etcd-c') };
    await start();
    expect(await failureOf(mixed.giveUp({ names: ['etcd-c'] }))).to.contain('not a silent host');
    await mixed.giveUp({ names: ['etcd-a'], dryRun: true });
    expect(mixed.hold()).to.not.equal(undefined);
    await mixed.giveUp({ names: ['etcd-a'] });
    expect([mixed.hold(), mixed.handover().gone]).to.eql([undefined, ['etcd-a']]);
    mixed.pinger.answer(go('etcd-a'), 'etcd-a');
    expect(mixed.hold().leader).to.equal('etcd-a');
  });

  it('finishes a committed restore under its own election, while most voters are ours', async () => {
    const operation = {
      kind: 'restore',
      exclusive: true,
      purpose: 'restore',
      phase: 'opening',
      startedMs: 5000,
      label: '',
    };
    member.record = {
      token: 'token',
      retiredTokens: [],
      voters: NAMES.map((name) => ({ name })),
      operations: [operation],
    };
    answering['etcd-c'] = ours('etcd-c');
    await start();
    expect(mixed.hold()).to.equal(undefined);
    expect(await failureOf(notify(...NAMES))).to.contain('its own election');
    operation.phase = 'staging';
    expect(mixed.hold().leader).to.equal('etcd-a');
  });

  it('rejects a view that lacks a healthy peer, and says which it has', async () => {
    await start();
    const { accepted, view } = await notify('etcd-a', 'etcd-b');
    expect([accepted, view.healthy]).to.eql([false, NAMES.map(infoOf)]);
    expect((await notify(...NAMES)).accepted).to.equal(true);
  });

  it('lets no Go daemon lead while a restore of a missing backup is queued, or the store is unknown', async () => {
    await start();
    const spec = { memberCount: 3, etcdVersion: '3.5.16' };
    await queueRestore(store, { backup: 'mistyped', spec, wallMs: clock.wallMs() + 1000 });
    expect(await failureOf(notify(...NAMES))).to.contain('not a usable backup');
    store.failure = new Error('timed out');
    expect(await failureOf(notify(...NAMES))).to.contain('timed out');
    expect(mixed.hold().reason).to.match(
      /^the store cannot be checked .*timed out.* no Go daemon is allowed/,
    );
  });

  it('lets no Go daemon lead while a command is queued that only it can read', async () => {
    await start();
    const key = 'control/2026-03-01T10:15:00Z-000000/_command.json';
    const clusterSpec = { memberCount: 3, etcdVersion: '3.5.16' };
    const restoreBackup = { clusterSpec, backup: '2026-03-01T10:00:00Z-000001/' };
    await store.put(key, JSON.stringify({ timestamp: '1', restoreBackup }));
    expect(await failureOf(notify(...NAMES))).to.contain('a queued command cannot be read');
    expect(mixed.hold().advice[0]).to.contain(key);
    await store.delete([key]);
    expect((await notify(...NAMES)).accepted).to.equal(true);
  });

  it('objects to a restore from before the swap on a new disk too, but not once that has begun', async () => {
    member = { disk: { holds: 'nothing', pristine: true }, lastProbe: { serving: false } };
    await queueRestore(store, { backup: 'old', spec: { memberCount: 3, etcdVersion: '3.5.16' }, wallMs: 1 });
    await start();
    expect(await failureOf(notify(...NAMES))).to.contain('has been queued');
    member.disk.pristine = false;
    expect((await notify(...NAMES)).accepted).to.equal(true);
  });

  it('objects to a restore that was queued under our daemons, when a Go daemon comes', async () => {
    member.record = { token: 'token', retiredTokens: [], voters: [], operations: [] };
    answering = { 'etcd-c': ours('etcd-c') };
    await start();
    const spec = { memberCount: 3, etcdVersion: '3.5.16' };
    await queueRestore(store, { backup: 'old', spec, wallMs: clock.wallMs() });
    await clock.pass(1000);
    mixed.pinger.answer(go('etcd-a'), 'etcd-a');
    expect(await failureOf(notify(...NAMES))).to.contain('has been queued');
  });

  it('does not claim to hold what a Go leader does', async () => {
    await start();
    expect(mixed.hold().reason).to.contain('are held, except those that etcd-a makes');
    delete answering['etcd-a'];
    await clock.pass(61_000);
    expect(mixed.hold().reason).to.match(/are held$/);
  });
});
