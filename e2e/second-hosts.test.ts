import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { expect } from 'chai';
import { listCommands } from '../src/store/commands.js';
import { RECORD_KEY } from '../src/store/record-object.js';
import { useClusters, type TestCluster } from './harness/cluster.js';
import path from 'node:path';
import { CTL, run, type Ran } from './harness/programs.js';
import { backUp, ctlJson, put, recordOf, valuesOn } from './harness/restoring.js';
import { until } from './harness/until.js';

const storedRecord = (cluster: TestCluster) => readFileSync(path.join(cluster.storeDir, RECORD_KEY), 'utf8');
const flat = ({ stdout, stderr }: Ran) => `${stdout} ${stderr}`.replace(/\s+/g, ' ');

describe('a healthy cluster whose store others can write to', function () {
  this.timeout(300_000).bail(true);
  const create = useClusters({ per: 'suite' });
  let production: TestCluster;
  let twin: TestCluster;
  let backup: string;
  let pids: number[];

  async function expectUntouched(value = 'production') {
    expect(production.hosts.map((host) => host.etcdPid())).to.eql(pids);
    expect(await valuesOn(production.hosts, '/whose')).to.eql([value, value, value]);
  }

  /** Its own leader writes the record too, after any election. It would replace another's version, and say so. */
  async function expectOnlyOwnWrites() {
    const nonceOn = ({ dataDir }) =>
      JSON.parse(readFileSync(path.join(dataDir, 'etcd-manager/record.json'), 'utf8')).nonce;
    await until('a record that its own daemons hold', () =>
      production.hosts.map(nonceOn).includes(JSON.parse(storedRecord(production)).nonce),
    );
    expect(storedRecord(production))
      .not.to.contain('no daemon of this cluster wrote')
      .and.not.to.contain(twin.hosts[0].address.replace(/\d+$/, ''));
  }

  before(async () => {
    production = await (await create()).start();
    await put(production.hosts[0], '/whose', 'backup');
    backup = await backUp(production);
    await put(production.hosts[0], '/whose', 'production');
    pids = production.hosts.map((host) => host.etcdPid());
  });

  for (const sharesCas of [false, true]) {
    it(`is left alone, while idle, by blank hosts with its names and ${sharesCas ? 'its' : 'other'} CAs`, async () => {
      const { epoch, token, voters, spec, outcomes } = await recordOf(production);
      twin = await production.twin({ sharesCas });
      for (const host of twin.hosts) host.start();
      const { advice } = await twin.until(
        'them to see it',
        ({ leader, waitingFor }) => leader && waitingFor.includes('belongs to a living cluster'),
      );
      expect(advice.join()).not.to.match(/restore latest(?! --from-store)/);

      const asked = await Promise.all([
        twin.ctl('restore', 'latest', '--yes'),
        twin.ctl('restore', backup, '--dry-run'),
        ...(sharesCas
          ? [
              twin.ctl('restore-backup', backup),
              twin.ctl('pause'),
              twin.ctl('configure-cluster', '--member-count=1'),
            ]
          : []),
      ]);
      for (const ran of asked) {
        expect(flat(ran)).to.contain('belongs to a living cluster');
        expect(ran.code).to.equal(1);
      }
      await expectOnlyOwnWrites();
      expect(await recordOf(production)).to.deep.include({ epoch, token, voters, spec, outcomes });
      expect((await listCommands(production.store)).commands).to.eql([]);
      expect(await production.untilHealthy()).to.include({ paused: false, epoch });
      await expectUntouched();
      await Promise.all(twin.hosts.map((host) => host.powerOff()));
    });
  }

  it('ignores and names blank hosts that have its --peers too, even while a daemon of its own is away', async () => {
    twin = await production.twin({ sharesCas: true });
    twin.peers = production.peers;
    for (const host of twin.hosts) host.start();
    await production.until('their names', ({ warnings }) =>
      twin.hosts.every(({ endpoint }) => warnings.join().includes(`another at ${endpoint}`)),
    );
    const away = await production.leader();
    await away.stop('SIGUSR2');
    const { members } = await production.until(
      'a new leader',
      ({ leader }) => leader && leader !== away.name,
    );
    expect(members.map(({ state }) => state).join()).not.to.contain('blank');
    const refused = await twin.ctl('restore', backup, '--yes');
    expect(flat(refused)).to.contain('belongs to a living cluster');
    await production.start();
    expect(storedRecord(production)).not.to.contain(twin.hosts[0].address.replace(/\d+$/, ''));
    await expectUntouched();
    await Promise.all(twin.hosts.map((host) => host.powerOff()));
  });

  it('is not joined by copies of its disks, which start no etcd and say why', async () => {
    twin = await production.twin({ sharesCas: true });
    production.hosts.forEach(({ dataDir }, at) =>
      execFileSync('cp', ['-aT', '--sparse=always', dataDir, twin.hosts[at].dataDir]),
    );
    // With its daemon gone, only etcd shows that this member lives.
    await production.hosts[2].stop('SIGUSR2');
    for (const host of twin.hosts) host.start();
    for (const [at, host] of twin.hosts.entries()) {
      const copied = `is a copy of the member that still answers at ${production.hosts[at].endpoint}`;
      await until('the copy to say so', async () => (await host.status()).waitingFor.includes(copied));
    }
    await production.start();
    await production.until('its name', ({ warnings }) => warnings.join().includes(twin.hosts[0].endpoint));
    for (const host of twin.hosts) expect(host.log()).not.to.contain('started etcd');
    await expectUntouched();
    await Promise.all(twin.hosts.map((host) => host.powerOff()));
  });

  it('runs no restore that was edited into its record, or queued with no signature', async () => {
    const record = JSON.parse(storedRecord(production));
    const plan = { base: backup, fallbacks: [], revision: '0', timeMs: 0, exact: false, notes: [] };
    const operation = {
      ...{ kind: 'restore', id: 'edited', startedMs: Date.now(), purpose: 'restore', label: 'an edit' },
      ...{
        source: { kind: 'stored', plan },
        etcdVersion: record.spec.etcdVersion,
        phase: 'gathering',
        sealed: false,
      },
      ...{
        oldToken: record.token,
        oldVoters: record.voters,
        survivors: [],
        token: 'edited',
        members: [],
        compared: [],
      },
    };
    await production.store.put(
      RECORD_KEY,
      JSON.stringify({
        ...record,
        serial: record.serial + 1,
        nonce: 'edited',
        operations: [{ ...operation, exclusive: true }],
      }),
    );
    await until('the record to be written again', () => !storedRecord(production).includes('edited'));
    expect(storedRecord(production))
      .to.contain('no daemon of this cluster wrote')
      .and.not.to.contain('signingKey');

    await production.store.put(RECORD_KEY, storedRecord(production).slice(0, 200));
    await until('a garbled record to be written again', () => JSON.parse(storedRecord(production)).signature);

    const runtimeDir = `--runtime-dir=${path.join(production.dir, 'nobody')}`;
    const queued = await run(CTL, [
      `--backup-store=${production.storeUrl}`,
      runtimeDir,
      'restore-backup',
      backup,
    ]);
    expect(flat(queued)).to.contain('is not signed');
    const { warnings } = await production.until('the notice', ({ warnings }) =>
      warnings.join().includes('signature'),
    );
    expect(warnings.join()).to.contain(`restore ${backup}\` confirms it`);
    await expectUntouched();
    expect((await production.ctl('delete-command', backup)).code).to.equal(0);
  });

  it('goes on serving when hosts that could not see it restore, and takes its store back', async () => {
    // With the daemons frozen there is no heartbeat, and with other CAs its etcd cannot be asked.
    twin = await production.twin({ sharesCas: false });
    for (const host of production.hosts) host.daemon.kill('SIGSTOP');
    for (const host of twin.hosts) host.start();
    await twin.until('their leader', ({ leader }) => leader);
    expect((await ctlJson(twin, 'restore', backup, '--yes')).outcome.result).to.equal('done');
    for (const host of production.hosts) host.daemon.kill('SIGCONT');

    const status = await production.until(
      'the dispute',
      // Probes that were under way when the daemons froze have run out of time.
      ({ store, leader, health }) => leader && store.owner === 'disputed' && health === 'degraded',
    );
    expect(status.advice[0]).to.contain('etcd-manager-ctl reclaim-store');
    await put(production.hosts[0], '/whose', 'still production');
    await expectUntouched('still production');
    expect((await production.ctl('backup', 'create')).code).not.to.equal(0);
    expect(await recordOf(production)).to.include({ epoch: 2 });

    expect(flat(await production.ctl('reclaim-store', '--yes'))).to.contain('belongs to a living cluster');

    const [, , restarted] = production.hosts;
    await restarted.stop();
    restarted.start();
    await production.until('it to be held', ({ members }) => members[2].state.includes('held stopped'));
    expect(restarted.etcdPid()).to.equal(undefined);

    await Promise.all(twin.hosts.map((host) => host.powerOff()));
    await ctlJson(production, 'reclaim-store', '--yes');
    expect(await production.untilHealthy()).to.include({ epoch: 3 });
    expect(await valuesOn([restarted], '/whose')).to.eql(['still production']);
    await production.until('a backup', ({ journal }) => journal?.restorableTo);
    expect((await production.ctl('backup', 'get', 'latest', '/whose')).stdout).to.equal('still production');
  });

  it('runs a signed command once, and never its copy', async () => {
    await production.ctl('pause');
    expect((await production.ctl('restore-backup', backup)).stderr).to.equal('');
    const control = path.join(production.storeDir, 'control');
    const [folder] = readdirSync(control).filter((name) =>
      existsSync(path.join(control, name, '_command.json')),
    );
    cpSync(path.join(control, folder), path.join(production.dir, 'replay'), { recursive: true });
    await production.until('the restore', ({ epoch, operation }) => epoch === 4 && !operation);
    await production.ctl('resume');
    expect(await valuesOn(production.hosts, '/whose')).to.eql(['backup', 'backup', 'backup']);

    await put(production.hosts[0], '/whose', 'later');
    cpSync(path.join(production.dir, 'replay'), path.join(control, folder), { recursive: true });
    cpSync(path.join(production.dir, 'replay'), path.join(control, `${folder}1`), { recursive: true });
    await production.until('the notice', ({ warnings }) => warnings.join().includes('signature'));
    expect(await production.untilHealthy()).to.include({ epoch: 4 });
  });

  it('is restored on new hosts with one command once it is lost, although one of its daemons still runs', async () => {
    const revision = await until('a read', () => production.hosts[0].client().linearizableRevision());
    await production.until('the journal', ({ journal }) => journal?.restorableToRevision >= revision);
    twin = await production.twin({ sharesCas: true });
    await Promise.all(production.hosts.slice(1).map((host) => host.powerOff()));
    for (const host of twin.hosts) host.start();
    await twin.until('their leader', ({ leader }) => leader);
    expect((await ctlJson(twin, 'restore', 'latest', '--yes')).outcome.result).to.equal('done');
    expect(await valuesOn(twin.hosts, '/whose')).to.eql(['later', 'later', 'later']);
    await until('the stray member to stop', () => !production.hosts[0].etcdPid());
  });
});
