// What the disks of every cloud must do. The same cases for EBS are in test/volumes and test/network/aws.test.ts.
import { mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { openCloud } from '../../src/clouds/open.js';
import { openPlatform } from '../../src/daemon/platform.js';
import { HostSystem } from '../../src/volumes/host-system.js';
import { VOLUME_MIB } from '../aws-bed/cluster.js';
import { hurriedRuntime } from '../aws-bed/hurried-runtime.js';
import { bundle, startAcquirer } from '../aws-bed/programs.js';
import { CloudBed, type Fake, type Host, type Volume } from '../cloud-bed/bed.js';
import { cloudCluster } from '../cloud-bed/cluster.js';
import { needs } from '../parts/needs.js';
import { fails } from '../store/contract.js';

export const { signal } = new AbortController();

export interface Expectations {
  /** kOps' names for a volume. */
  name(volume: Volume): string;
  mount(volume: Volume): string;
  /** The variable of a token that nothing renews. */
  tokenVariable?: string;
  /** Whether a throttled call is told how long to wait. */
  tellsWait: boolean;
}

/** Gives each test an account whose hosts are namespaces. `acquire` does on one what a starting daemon does. */
export function useMachines(fake: Fake) {
  needs('root');
  let directory, program;
  const world = {
    bed: undefined as CloudBed,
    acquire: (host: Host, role = 'main', more = {}) =>
      startAcquirer(program, host, { ...world.bed.selector(host, role), ...more }),
  };
  before(async () => {
    directory = mkdtempSync(path.join(tmpdir(), 'acquirer-'));
    program = await bundle('acquirer', directory);
    symlinkSync(path.resolve('dist/token-program.js'), path.join(directory, 'token-program.js'));
  });
  after(() => rmSync(directory, { recursive: true }));
  beforeEach(async () => (world.bed = await CloudBed.start(fake, { machines: true })));
  afterEach(() => world.bed.close());
  return world;
}

/** Gives each test an account on loopback, with one host that the test itself plays. */
export function useAccount(fake: Fake) {
  const world = {
    bed: undefined as CloudBed,
    here: undefined as Host,
    cloud: (env = {}) =>
      openCloud(world.bed.selector(world.here), new HostSystem(false), { ...world.here.env, ...env }),
    platform: (runtime = hurriedRuntime()) =>
      openPlatform(
        { ...world.bed.selector(world.here), peers: [], grpcPort: 3996, env: world.here.env },
        runtime,
      ),
  };
  beforeEach(async () => {
    world.bed = await CloudBed.start(fake);
    world.here = await world.bed.launch();
  });
  afterEach(() => world.bed.close());
  return world;
}

export function keepsTheDiskContract(fake: Fake, { name, mount, tokenVariable, tellsWait }: Expectations) {
  describe('the contract, with loop devices', () => {
    const world = useMachines(fake);
    const { acquire } = world;
    const fileOn = (host: Host, volume: Volume) => host.machine.path(`/mnt/${mount(volume)}/kept`);

    it("gives each of a new host's two daemons its own volume under kOps' names, and touches no other cluster's", async () => {
      const { bed } = world;
      const others = [bed.volume('a', { cluster: 'other.k8s.local' }), bed.volume('b', { zone: 'b' })];
      const [events, main] = [bed.volume('a', { role: 'events' }), bed.volume('a')];
      const blank = others[0].loop.digest();
      const host = await bed.launch();
      bed.attach(others[0], host, '0');
      bed.intercept = together(2);

      const [first, second] = [acquire(host), acquire(host, 'events')];
      expect(await first.volume()).to.include({ name: name(main), baseDir: `/mnt/${mount(main)}` });
      expect(await second.volume()).to.include({ name: name(events), baseDir: `/mnt/${mount(events)}` });
      for (const volume of [main, events]) {
        const mounted = await host.machine.run('findmnt', '-rno', 'MAJ:MIN,FSTYPE', `/mnt/${mount(volume)}`);
        expect(mounted).to.equal(`${volume.loop.number} ext4`);
      }
      expect([await first.verify(), await second.verify()]).to.eql(['sound', 'sound']);
      expect(bed.heldBy(host)).to.eql([others[0], events, main]);
      expect(others[0].loop.digest()).to.equal(blank);
    });

    it('waits for the host that it replaces, and goes on with its data, though the reply to its request is lost', async () => {
      const { bed } = world;
      const volume = bed.volume('a');
      const [old, next] = [await bed.launch(), await bed.launch()];
      const before = await acquire(old).volume();
      writeFileSync(fileOn(old, volume), 'data');

      const daemon = acquire(next);
      await daemon.waitsFor(new RegExp(`is attached to \\S*${old.number}`));
      bed.intercept = ({ method }, answer) => (method === 'GET' ? answer() : void answer());
      await bed.terminate(old);
      expect(await daemon.volume()).to.eql(before);
      expect(readFileSync(fileOn(next, volume), 'utf8')).to.equal('data');
    });

    it('gives a volume to one of two hosts that race for it, and the next to the other', async () => {
      const { bed } = world;
      const volume = bed.volume('a');
      const hosts = [await bed.launch(), await bed.launch()];
      bed.intercept = together(2);
      const daemons = hosts.map((host) => acquire(host));
      await Promise.race(daemons.map((daemon) => daemon.volume()));
      const won = hosts.indexOf(volume.holder);
      await daemons[1 - won].waitsFor(new RegExp(`is attached to \\S*${hosts[won].number}`));

      hosts[1 - won].member = 'b';
      await daemons[1 - won].kill();
      const second = bed.volume('b');
      expect(await acquire(hosts[1 - won]).volume()).to.include({ name: name(second) });
      expect([bed.heldBy(hosts[won]), bed.heldBy(hosts[1 - won])]).to.eql([[volume], [second]]);
    });

    it('says that it is throttled, and needs no API once it has had its volume', async () => {
      const { bed } = world;
      const volume = bed.volume('a');
      const host = await bed.launch();
      bed.intercept = () => fake.throttled(1);
      const daemon = acquire(host);
      await daemon.waitsFor(/is throttling/);
      bed.intercept = (_asked, answer) => answer();
      const before = await daemon.volume();
      await daemon.kill();

      bed.intercept = () => fake.throttled(3600);
      await host.machine.run('umount', `/mnt/${mount(volume)}`);
      expect(await acquire(host).volume()).to.eql(before);
    });

    it('formats nothing that the API does not confirm', async () => {
      const { bed } = world;
      const volume = bed.volume('a');
      const host = await bed.launch();
      const daemon = acquire(host);
      await daemon.volume();
      await daemon.kill();
      await host.machine.run('umount', `/mnt/${mount(volume)}`);
      volume.loop.apply('blkdiscard', '--force');
      const blank = volume.loop.digest();

      bed.intercept = () => [503, 'down'];
      const next = acquire(host);
      await next.logs(/going on with it, since it is still here/);
      await next.waitsFor(/did not answer .*down/);
      expect(volume.loop.digest()).to.equal(blank);
    });
  });

  describe('the contract, with daemons and etcd', function () {
    needs('root', 'etcd 3.5', 'minio', 'azurite');
    this.timeout(240_000);
    let bed;
    before(async () => (bed = await CloudBed.start(fake, { machines: true })));
    after(() => bed?.close());

    it("forms exactly one cluster from three blank hosts, in the cloud's own store, and passes doctor", async () => {
      const cluster = await cloudCluster(bed);
      const names = [...'abc'].map((zone) => name(bed.volume(zone, { zone, sizeMib: VOLUME_MIB })));
      const [a, b] = [await cluster.launch('a'), await cluster.launch('b')];
      // They are a majority, and the third volume is attached nowhere.
      const waiting = await cluster.statusWhen(
        b,
        'a leader that waits for the third host',
        ({ leader, advice }) => leader && advice.join().includes(`start the daemon on ${names[2]}`),
      );
      expect(waiting.waitingFor).to.contain('needs every daemon to answer that its disk is blank');

      const hosts = [a, b, await cluster.launch('c')];
      await cluster.statusWhen(
        a,
        'a healthy cluster with a backup',
        ({ health, members, backups }) => health === 'healthy' && members.length === 3 && backups?.newest,
      );
      const rosters = await Promise.all(hosts.map(({ address }) => cluster.etcd(address).members()));
      expect(rosters[0].map((member) => member.name)).to.have.members(names);
      for (const roster of rosters) expect(roster).to.have.deep.members(rosters[0]);

      const { stdout, stderr } = await cluster.ctl(b, 'doctor', '-o', 'json');
      expect(stdout, stderr).to.not.equal('');
      const passed = JSON.parse(stdout).checks.flatMap(({ check, result }) => (result === 'ok' ? check : []));
      expect(passed, stdout).to.include.members(['tags', 'attachment', 'device', 'mount', 'store']);
    });
  });

  describe('the contract, for listings', () => {
    const world = useAccount(fake);

    it('finds every member past short and empty pages, and never takes a part of the list for the whole', async () => {
      const { bed, here } = world;
      const there = await bed.launch({ zone: 'b' });
      const volumes = [bed.volume('a'), bed.volume('b', { zone: 'b' }), bed.volume('c', { zone: 'b' })];
      bed.volume('d', { cluster: 'other.k8s.local' });
      bed.volume('a', { role: 'events' });
      bed.attach(volumes[0], here, '0');
      bed.attach(volumes[1], there, '0');
      Object.assign(bed, { pageSize: 1, hasEmptyPage: true });
      const platform = await world.platform();
      const members = () => platform.expected({ name: name(volumes[0]) });
      expect(members().is).to.equal('unknown');
      expect(await platform.discovery.discover(signal)).to.eql([
        { name: name(volumes[0]), host: here.address, port: 3996 },
        { name: name(volumes[1]), host: there.address, port: 3996 },
      ]);
      expect(members()).to.eql({ is: 'yes', value: volumes.map(name) });

      const cloud = await world.cloud();
      for (const broken of [undefined, [500, 'down'], [200, {}], [200, '<html>']]) {
        bed.intercept = ({ url }, answer) =>
          /(volumes|disks)\?.*(page=|page%2B|token=)3/.test(url.href) ? broken : answer();
        await fails(cloud.listDisks(signal), 'unavailable', 'did not answer');
      }
    });

    it(
      tokenVariable ? 'names the variable of a token that has expired' : 'replaces a token that has expired',
      async () => {
        const { bed } = world;
        bed.volume('a');
        const cloud = await world.cloud();
        const disks = await cloud.listDisks(signal);
        bed.token = 'token-2';
        if (tokenVariable) {
          await fails(cloud.listDisks(signal), 'denied', tokenVariable);
          await fails(
            (await world.cloud({ [tokenVariable]: ' ' })).listDisks(signal),
            'denied',
            `${tokenVariable} is not set`,
          );
          return;
        }
        // A token is not asked for again within a second.
        await new Promise((resolve) => setTimeout(resolve, 1000));
        expect(await cloud.listDisks(signal)).to.eql(disks);
      },
    );

    it(
      tellsWait
        ? 'sends nothing for as long as it is told to wait'
        : 'does not sit out the hour after it is throttled',
      async () => {
        const { bed } = world;
        const cloud = await world.cloud();
        bed.intercept = () => fake.throttled(60);
        await fails(cloud.listDisks(signal), 'unavailable', 'is throttling');
        await fails(cloud.listDisks(signal), 'unavailable', 'is throttling');
        expect(bed.api.exchanges).to.have.length(tellsWait ? 1 : 2);
      },
    );
  });
}

/** Holds the first requests that change anything until there are this many, so that all rest on the same listing. */
function together(count: number): CloudBed['intercept'] {
  const waiting = [];
  return async ({ method }, answer) => {
    if (method !== 'GET' && waiting.length < count)
      await new Promise((go) => waiting.push(go) === count && waiting.forEach((each) => each()));
    return answer();
  };
}
