import { appendFile, mkdtemp, readFile, rm, truncate } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { EtcdClient } from '../../src/etcd/client.js';
import { identify } from '../../src/etcd/processes.js';
import { Supervisor } from '../../src/etcd/supervisor.js';
import { systemClock } from '../../src/runtime/clock.js';
import { silentLog } from '../../src/runtime/log.js';
import { needs } from '../parts/needs.js';
import { startPlainEtcd, testBinaries } from '../parts/plain-etcd.js';
import { eventually, loneLaunch, writeCertificates } from './examples.js';

/** Only an exit soon after the start counts as a failure, and on this clock even a slow start is soon. */
const slowClock = { ...systemClock, monotonicMs: () => systemClock.monotonicMs() / 10 };

describe('Supervisor', () => {
  let volume;
  let dataDir;
  let cleanups;
  const supervise = (options = {}) => {
    const supervisor = new Supervisor({
      binaries: testBinaries,
      runDir: path.join(volume, 'run'),
      clock: systemClock,
      log: silentLog,
      onChange() {},
      beforeStart: async () => {},
      ...options,
    });
    cleanups.push(() => supervisor.stop({ graceMs: 0 }));
    return supervisor;
  };
  const serving = async (launch, tls = undefined) => {
    const client = new EtcdClient({ url: launch.clientUrls[0], tls });
    cleanups.push(() => client.close());
    await eventually(() => client.linearizableRevision());
    return client;
  };
  const stateBecomes = (supervisor, fields) =>
    eventually(() => expect(supervisor.state()).to.include(fields));

  beforeEach(async () => {
    volume = await mkdtemp(path.join(tmpdir(), 'supervisor-'));
    dataDir = path.join(volume, 'data', 'token');
    cleanups = [];
  });
  afterEach(async () => {
    for (const cleanup of cleanups.reverse()) await cleanup();
    await rm(volume, { recursive: true });
  });

  for (const version of ['3.3.15', '3.4.23', '3.5.30']) {
    describe(`with ${version}`, () => {
      needs(`etcd ${version}`);

      it('starts etcd with settings it knows, restarts it when killed, and stops it', async () => {
        const launch = loneLaunch(dataDir, { version, scheme: 'https' });
        const { files, tls } = await writeCertificates(volume, [launch.listenAddress, '127.0.0.1']);
        launch.tls = { peer: files, client: files };
        Object.assign(launch.tuning, { quotaBytes: 3e9, compactionRetentionMs: 3_600_000 });
        let output = '';
        const supervisor = supervise({ clock: slowClock, forwardLog: (lines) => (output += lines) });
        await supervisor.run(launch);
        await supervisor.untilListening(100_000);
        const client = await serving(launch, tls);
        await client.raw.put('kept').value('yes');
        process.kill(supervisor.state().pid, 'SIGKILL');
        await stateBecomes(supervisor, { phase: 'running', failures: 1, lastError: 'killed by SIGKILL' });
        expect(await eventually(() => client.raw.get('kept').string())).to.equal('yes');
        const { pid } = supervisor.state();
        expect(await readFile(path.join(volume, 'run/etcd.pid'), 'utf8')).to.equal(`${pid}\n`);
        client.close();
        await supervisor.stop({ graceMs: 20_000 });
        expect(identify(pid)).to.equal(undefined);
        expect(supervisor.state()).to.include({ phase: 'stopped', pid: undefined, failures: 0 });
        expect(output).to.match(/received.*(terminated|signal)/);
        expect(output).to.not.include('unrecognized environment variable');
      });

      it('says why etcd keeps failing, and starts it once the launch is right', async () => {
        const supervisor = supervise();
        const launch = loneLaunch(dataDir, { version });
        const failsWith = async (changes, reason) => {
          await supervisor.run({ ...launch, ...changes });
          await eventually(() => expect(supervisor.state().lastError).to.match(reason));
        };
        await failsWith(
          { tuning: { variables: { ETCD_SNAPSHOT_COUNT: 'many' } } },
          /"many" for ETCD_SNAPSHOT_COUNT/,
        );
        await failsWith({ metricsUrls: ['nonsense'] }, /URL scheme must be/);
        await failsWith({ clientUrls: launch.peerUrls }, /^listen tcp .*address already in use$/);
        expect(supervisor.state().failures).to.be.above(2);
        await supervisor.run(launch);
        await serving(launch);
      });

      it('does not restart a member that the cluster removed', async () => {
        const other = await startPlainEtcd({ version });
        cleanups.push(other.stop);
        const launch = loneLaunch(dataDir, { version, initialState: 'existing' });
        launch.initialCluster.push({ name: 'plain-0', peerUrls: [other.members[0].peerUrl] });
        const { id } = await eventually(() =>
          other.client.addMember({ peerUrls: launch.peerUrls, learner: true }),
        );
        const supervisor = supervise();
        await supervisor.run(launch);
        await eventually(async () =>
          expect((await other.client.members()).map(({ name }) => name)).to.include('etcd-a'),
        );
        await eventually(() => other.client.removeMember(id));
        await stateBecomes(supervisor, { phase: 'stopped', removed: true });
        await supervisor.run({ ...launch, token: 'another' });
        expect(supervisor.state()).to.include({ phase: 'stopped', removed: true });
      });
    });
  }

  it('adopts the etcd that an earlier daemon left, and restarts it when it dies', async () => {
    const launch = loneLaunch(dataDir);
    const earlier = supervise();
    await earlier.run(launch);
    const { pid } = earlier.state();
    earlier.release();
    await rm(path.join(volume, 'run/etcd.pid'));
    let changes = 0;
    const supervisor = supervise({ clock: slowClock, onChange: () => changes++ });
    await supervisor.run({ ...launch, initialState: 'existing' });
    expect(supervisor.state()).to.include({ phase: 'running', pid, settingsStale: false });
    await serving(launch);
    process.kill(pid, 'SIGKILL');
    await stateBecomes(supervisor, { phase: 'running', failures: 1 });
    await serving(launch);
    expect(changes).to.equal(3);
  });

  it('adopts an etcd that another program started on its data, as stale', async () => {
    const plain = await startPlainEtcd();
    cleanups.push(plain.stop);
    const supervisor = supervise();
    await supervisor.run(loneLaunch(plain.members[0].dataDir));
    expect(supervisor.state()).to.include({ pid: plain.members[0].process.pid, settingsStale: true });
  });

  it("stops a leftover etcd of its own volume, and never another volume's", async () => {
    const leave = async (directory, options = {}) => {
      const earlier = supervise(options);
      await earlier.run(loneLaunch(directory));
      earlier.release();
      return earlier.state().pid;
    };
    const neighbour = await leave(path.join(volume, 'other-data'), {
      runDir: path.join(volume, 'other-run'),
    });
    const oldEpoch = await leave(`${dataDir}-old`);
    const current = await leave(dataDir);
    expect(identify(oldEpoch)).to.equal(undefined);
    process.kill(current, 'SIGSTOP');
    await supervise().stop({ graceMs: 50 });
    expect(identify(current)).to.equal(undefined);
    expect(identify(neighbour)).to.not.equal(undefined);
  });

  it('is stale while a setting or a CA differs, and leaves the restart to its caller', async () => {
    const launch = loneLaunch(dataDir, { scheme: 'https' });
    const { files, tls } = await writeCertificates(volume, [launch.listenAddress]);
    launch.tls = { peer: files, client: files };
    const supervisor = supervise();
    await supervisor.run(launch);
    const { pid } = supervisor.state();
    const staleWith = async (changes) => {
      await supervisor.run({ ...launch, ...changes });
      expect(supervisor.state().pid).to.equal(pid);
      return supervisor.state().settingsStale;
    };
    expect(await staleWith({ clientUrls: ['https://quarantine:23940'] })).to.equal(true);
    await appendFile(files.caFile, tls.ca);
    expect(await staleWith({})).to.equal(true);
    await truncate(files.caFile, tls.ca.length);
    await appendFile(files.certFile, '\n');
    expect(await staleWith({})).to.equal(false);
  });

  it('backs off while it may not start, and forgets the failures once etcd stays up', async () => {
    const pauses = [];
    let skewMs = 0;
    const clock = {
      ...systemClock,
      monotonicMs: () => systemClock.monotonicMs() + skewMs,
      after: (delayMs, callback) => (pauses.push(delayMs), systemClock.after(5, callback)),
    };
    let refusals = 0;
    const beforeStart = async () => {
      if (++refusals <= 10) throw new Error('the volume is not mounted');
    };
    const supervisor = supervise({ clock, beforeStart });
    await supervisor.run(loneLaunch(dataDir));
    expect(supervisor.state()).to.include({ phase: 'failing', lastError: 'the volume is not mounted' });
    await stateBecomes(supervisor, { phase: 'running' });
    expect(pauses.slice(0, 10)).to.deep.equal([0, 100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000]);
    skewMs = 10_000;
    await stateBecomes(supervisor, { phase: 'running', failures: 0, lastError: undefined });
  });

  it('reports a missing binary without throwing', async () => {
    const supervisor = supervise();
    await supervisor.run(loneLaunch(dataDir, { version: '3.5.999' }));
    expect(supervisor.state().lastError).to.include('etcd 3.5.999 is not installed');
    await supervisor.untilListening(30);
  });
});
