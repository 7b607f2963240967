import { expect } from 'chai';
import { minorOf } from '../../src/cluster/spec.js';
import type { ClusterOptions } from '../harness/cluster.js';
import { ApiServer } from '../harness/kubernetes.js';
import { backUp } from '../harness/restoring.js';
import { until } from '../harness/until.js';
import { v2Request } from '../../test/etcd/v2-api.js';
import type { CheckedCluster } from './checked-cluster.js';

export interface Story {
  title: string;
  /** Those that it starts and ends on. */
  versions: string[];
  play(start: (options: ClusterOptions) => Promise<CheckedCluster>): Promise<void>;
}

/** Every story that these versions, oldest first, allow. */
export function storiesFor(versions: string[]): Story[] {
  const newestOf = (minor: number) => versions.findLast((version) => minorOf(version) === minor);
  const pairs = versions.slice(1).map((version, index) => [versions[index], version]);
  const [on35, on36] = [newestOf(5), newestOf(6)];
  return [
    ...versions.slice(0, -1).map((from) => wholeWay(from, versions.at(-1))),
    ...pairs.flatMap(([from, to]) => [hop(from, to, 'moved'), hop(from, to, 'waiting')]),
    ...versions.map(lifecycle),
    ...(pairs.length > 0 ? [alone(versions[0], versions.at(-1))] : []),
    ...(on35 && on36 ? [v2Keys(on35, on36), kubernetes(on35, on36)] : []),
  ];
}

function lifecycle(version: string): Story {
  return {
    title: `${version}: forms, heals, backs up, restores, recovers and shrinks`,
    versions: [version],
    async play(start) {
      const etcd = await start({ version });
      await etcd.healsAfterLosingADisk();
      await etcd.keys.put('/state', 'backed up');
      const backup = await backUp(etcd.cluster);
      await etcd.passesTheDrill();
      const backToMoment = await etcd.markMoment('a moment');
      await backToMoment();
      await etcd.restores(backup, 'backed up');
      await etcd.restoresLatest();
      await etcd.recovers();
      await etcd.change('defrag');
      await etcd.change('resize', '1');
      expect((await etcd.cluster.status()).summary).to.equal('1 voter serving');
    },
  };
}

function hop(from: string, to: string, whose: 'moved' | 'waiting'): Story {
  const member = whose === 'moved' ? 'that has moved' : 'that has yet to move';
  return {
    title: `${from} to ${to} and back, each losing the disk of a member ${member}, and restores after it`,
    versions: [from, to],
    async play(start) {
      const etcd = await start({ version: from });
      await etcd.goTo(to, async () => void (await etcd.loseDiskOnTheWay(to, whose)));
      const backToTheNewer = await etcd.markMoment('on the newer');
      let midway: string | undefined;
      await etcd.goTo(from, async () => void (midway = await etcd.loseDiskOnTheWay(from, whose)));
      const { backups } = await etcd.ctl(['backup', 'list']);
      const newest = backups.toSorted((a, b) => a.name.localeCompare(b.name)).at(-1);
      if (midway && minorOf(from) < minorOf(to)) expect(newest.etcdVersion).to.equal(from);
      await etcd.passesTheDrill();
      if (whose === 'moved') {
        await etcd.restoresLatest();
        await backToTheNewer();
        return etcd.goTo(to);
      }
      await etcd.recovers();
      if (!midway) return;
      // On the newer version, nothing in etcd would end the downgrade that this backup was taken in.
      await etcd.goTo(to);
      await etcd.restores(midway, 'on the newer');
      const client = etcd.cluster.hosts[0].client();
      await until('the cluster version', async () => minorOf(await client.clusterVersion()) === minorOf(to));
      await etcd.healsAfterLosingADisk();
    },
  };
}

function wholeWay(from: string, to: string): Story {
  return {
    title: `${from}, grown from one member, to ${to} and back, in one upgrade each`,
    versions: [from, to],
    async play(start) {
      const etcd = await start({ version: from, memberCount: 1 });
      await etcd.change('resize', '3');
      const backToTheOldest = await etcd.markMoment('on the oldest');
      await etcd.goTo(to);
      const backToTheNewest = await etcd.markMoment('on the newest');
      await etcd.goTo(from);
      await backToTheNewest();
      await etcd.goTo(to);
      await backToTheOldest();
    },
  };
}

function alone(from: string, to: string): Story {
  return {
    title: `${from}, as a lone member, to ${to} and back`,
    versions: [from, to],
    async play(start) {
      const etcd = await start({ version: from, hosts: 1 });
      await etcd.goTo(to);
      await etcd.goTo(from);
    },
  };
}

function v2Keys(from: string, to: string): Story {
  return {
    title: `${from} with a key in its v2 store waits for ${to} until that is deleted`,
    versions: [from, to],
    async play(start) {
      const env = { ETCD_ENABLE_V2: 'true' };
      const etcd = await start({ version: from, hosts: 1, env });
      const [host] = etcd.cluster.hosts;
      const endpoint = {
        url: host.clientUrl,
        tls: { ...etcd.cluster.etcdCredentials, servername: host.name },
      };
      await v2Request(endpoint, 'PUT', '/coreos.com/network/config?value=secret');
      const pid = host.etcdPid();
      const { outcome } = await etcd.ctl(['upgrade', to, '--yes'], 1);
      expect(outcome.message).to.include('/coreos.com').and.not.include('secret');
      expect(host.etcdPid()).to.equal(pid);
      await v2Request(endpoint, 'DELETE', '/coreos.com?recursive=true');
      const again = await etcd.ctl(['upgrade', to, '--yes'], 1);
      expect(again.outcome.advice.join()).to.include('take ETCD_ENABLE_V2 out');
      host.env.ETCD_ENABLE_V2 = '';
      await host.stop('SIGUSR2');
      host.start();
      await until('etcd to restart without it', () => (host.etcdPid() ?? pid) !== pid);
      await etcd.cluster.until('etcd to serve', ({ health }) => health === 'healthy');
      await etcd.goTo(to);
    },
  };
}

function kubernetes(older: string, version: string): Story {
  return {
    title: `kube-apiserver on ${version}, through an upgrade from ${older}, a lost disk, a restore and a downgrade`,
    versions: [older, version],
    async play(start) {
      const etcd = await start({ version: older });
      const api = await new ApiServer(etcd.cluster).start();
      let serial = 0;
      let watch = api.watch('configmaps');
      /** A create that times out may still have happened, so each try has a name of its own. */
      const createAndSee = async () => {
        const name = await until('kubectl to create an object', async () => {
          const next = `map-${++serial}-x`;
          await api.kubectl('create', 'configmap', next);
          return next;
        });
        await until(`a watch to see ${name}`, () => {
          if (watch.ended) watch = api.watch('configmaps');
          return watch.printed.includes(name);
        });
        return name;
      };
      const kept = [await createAndSee()];
      await etcd.goTo(version);
      kept.push(await createAndSee());
      await etcd.healsAfterLosingADisk();
      const backup = await backUp(etcd.cluster);
      const undone = await createAndSee();
      await etcd.change('restore', backup);
      kept.push(await createAndSee());
      await etcd.goTo(older);
      kept.push(await createAndSee());
      expect(await api.configMaps())
        .to.include.members(kept)
        .and.not.include(undone);
    },
  };
}
