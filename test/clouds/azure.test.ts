import { expect } from 'chai';
import { azure } from '../cloud-bed/azure.js';
import { serveFake } from '../cloud-bed/http.js';
import { fails } from '../store/contract.js';
import { keepsTheDiskContract, signal, useAccount, useMachines } from './contract.js';

describe('disks on Azure', () => {
  keepsTheDiskContract(azure, {
    name: ({ role, member }) => (role === 'main' ? `etcd-${member}` : `etcd-events-${member}`),
    mount: ({ role, member }) => `master-${member}.etcd-${role}.test.k8s.local`,
    tellsWait: true,
  });

  describe('on a host', () => {
    const world = useMachines(azure);

    it('takes no LUN for its disk that the metadata gives to another, and needs no metadata to start etcd again', async () => {
      const { bed } = world;
      const [volume, stranger] = [bed.volume('a'), bed.volume('x', { cluster: 'other' })];
      const host = await bed.launch();
      const blank = stranger.loop.digest();
      bed.attach(stranger, host, '0');
      // Resource Manager already has our disk at that LUN, and the VM still has the stranger's.
      const stale = azure.metadata(bed, host, {
        ...{ method: 'GET', url: new URL('/metadata/instance', bed.api.url) },
        ...{ query: { 'api-version': '2021-02-01' }, headers: { metadata: 'true' } },
      });
      let answers = 1;
      host.metadataFault = ({ url }) =>
        url.pathname !== '/metadata/instance' ? undefined : answers-- > 0 ? stale : [429];
      stranger.holder = undefined;
      Object.assign(volume, { holder: host, slot: '0' });
      const daemon = world.acquire(host);
      await daemon.waitsFor(/cannot read the instance metadata: it answered 429/);
      answers = Infinity;
      await daemon.waitsFor(/metadata does not show .*a.etcd-main.* at LUN 0/);
      expect(stranger.loop.digest()).to.equal(blank);

      bed.attach(volume, host, '0');
      host.metadataFault = undefined;
      expect(await daemon.volume()).to.include({
        name: 'etcd-a',
        volumeId: `unique-${volume.number}`,
        zone: 'eastus-1',
      });
      host.metadataFault = () => [429];
      expect(await daemon.verify()).to.equal('sound');
      expect(stranger.loop.digest()).to.equal(blank);
    });
  });

  describe('in a listing', () => {
    const world = useAccount(azure);

    it('knows zones, shared disks and OS disks, and keeps its token to its own endpoint', async () => {
      const { bed } = world;
      bed.volume('a', { fields: { zones: undefined, sku: { name: 'Premium_ZRS' } } });
      bed.volume('b', { fields: { zones: undefined, properties: { maxShares: 2 } } });
      bed.volume('c', { zone: 'c', fields: { properties: { diskState: 'ActiveSAS' } } });
      bed.volume('os', { fields: { properties: { osType: 'Linux' } } });
      bed.pageSize = 2;
      const elsewhere = await serveFake('127.0.0.1', () => [200, { value: [] }]);
      bed.onClose(elsewhere.close);
      bed.intercept = (_asked, answer) => {
        const [status, body] = answer();
        return [status, { ...body, nextLink: body.nextLink?.replace(bed.api.url, elsewhere.url) }];
      };
      const cloud = await world.cloud();
      const disks = await cloud.listDisks(signal);
      expect(disks.map(({ zone, state, unfit }) => [zone, state, /shared disk/.test(unfit)])).to.eql([
        ['eastus-1', 'available', false],
        ['eastus', 'available', true],
        ['eastus-3', 'ActiveSAS', false],
      ]);
      expect(elsewhere.exchanges).to.eql([]);
      expect(cloud.namesOf(disks[0]).expectedNames).to.eql(['etcd-a', 'etcd-b', 'etcd-c']);
    });

    it("takes a disk that it lost in a race off the VM's list, and no other", async () => {
      const { bed, here } = world;
      const [lost, next] = [bed.volume('a'), bed.volume('b')];
      const events = bed.volume('a', { role: 'events' });
      bed.attach(events, here, '0');
      bed.attach(lost, await bed.launch(), '0');
      bed.operations.push({ number: 1, volume: lost, host: here, state: 'lost', lun: '1' });
      const cloud = await world.cloud();
      await cloud.attach((await cloud.listDisks(signal))[1], signal);
      expect(bed.heldBy(here)).to.eql([next, events]);
    });

    it('refuses a VM that is in no scale set', async () => {
      const { bed, here } = world;
      here.metadataFault = (asked) => {
        const [status, { compute, network }] = azure.metadata(bed, here, asked);
        return [status, { compute: { ...compute, name: 'etcd_1', vmScaleSetName: '' }, network }];
      };
      await fails((await world.cloud()).self(), 'refused', 'etcd_1 is not a VM of a scale set', 'external');
    });
  });
});
