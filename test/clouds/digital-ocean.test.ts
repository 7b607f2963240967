import { expect } from 'chai';
import { whyNoneIsFree } from '../../src/volumes/attachment.js';
import { listDisks } from '../../src/volumes/disks.js';
import { digitalOcean } from '../cloud-bed/digital-ocean.js';
import { fails } from '../store/contract.js';
import { keepsTheDiskContract, signal, useAccount } from './contract.js';

describe('volumes on DigitalOcean', () => {
  keepsTheDiskContract(digitalOcean, {
    name: ({ role, member }) => `kops-${member}-etcd-${role}-test-k8s-local`,
    mount: ({ number }) => `master-506f78a4-e098-11e5-ad9f-000f53306${number}`,
    tokenVariable: 'DIGITALOCEAN_ACCESS_TOKEN',
    tellsWait: true,
  });

  describe('in a listing', () => {
    const world = useAccount(digitalOcean);

    it("offers a droplet only the volume with its own tags, and never a third cluster's", async () => {
      const { bed, here } = world;
      bed.volume('a');
      bed.volume('b');
      bed.volume('a', { role: 'cilium' });
      bed.volume('c', { fields: { tags: null } });
      const cloud = await world.cloud();
      const reasons = async () =>
        (await cloud.listDisks(signal)).map(({ unfit }) => unfit?.replace(/.* tag /, ''));
      expect(await reasons()).to.eql([undefined, 'k8s-index:b']);
      here.metadataFault = ({ url }) => (url.pathname.endsWith('tags') ? [200, 'k8s-index:a'] : undefined);
      expect(await reasons()).to.eql(Array(2).fill('kubernetescluster:test-k8s-local'));
    });

    it('names the name tag too when no volume matches', async () => {
      const { bed, here } = world;
      bed.volume('a', { role: 'events' });
      const cloud = await world.cloud();
      const why = whyNoneIsFree(await cloud.self(), await listDisks(cloud, signal), bed.selector(here));
      expect(why.message).to.contain('k8s-index, etcdCluster-main');
    });

    it('fails when a deletion shifts the pages past a volume', async () => {
      const { bed } = world;
      for (const member of 'abc') bed.volume(member);
      bed.pageSize = 1;
      bed.intercept = ({ query }, answer) => (query.page === '2' && bed.volumes.shift(), answer());
      await fails((await world.cloud()).listDisks(signal), 'unavailable', 'short: it gave 2 of 3');
    });
  });
});
