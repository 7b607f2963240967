import { expect } from 'chai';
import { sleep } from '../../src/runtime/clock.js';
import { hurriedRuntime } from '../aws-bed/hurried-runtime.js';
import { hetzner } from '../cloud-bed/hetzner.js';
import { fails } from '../store/contract.js';
import { keepsTheDiskContract, signal, useAccount } from './contract.js';

describe('volumes on Hetzner', () => {
  keepsTheDiskContract(hetzner, {
    name: ({ number }) => `vol-${number}`,
    mount: ({ number }) => `hcloud-${number}`,
    tokenVariable: 'HCLOUD_TOKEN',
    tellsWait: false,
  });

  describe('in a listing', () => {
    const world = useAccount(hetzner);

    it("leaves another instance group's volume to that group", async () => {
      const [, other] = [world.bed.volume('a'), world.bed.volume('b')];
      expect((await (await world.cloud()).listDisks(signal)).map(({ unfit }) => unfit)).to.eql([
        undefined,
        `${other.number} lacks the label kops.k8s.io/instance-group=control-plane-a`,
      ]);
    });

    it('fails when a deletion shifts the pages past a volume', async () => {
      const { bed } = world;
      for (const member of 'abc') bed.volume(member);
      bed.pageSize = 1;
      bed.intercept = ({ query }, answer) => (query.page === '2' && bed.volumes.shift(), answer());
      await fails((await world.cloud()).listDisks(signal), 'unavailable', 'short: it gave 2 of 3');
    });

    it('expects a member for five minutes after its volume was last listed', async () => {
      const { bed } = world;
      const [a, b] = [...'ab'].map((member) => `vol-${bed.volume(member).number}`);
      const runtime = hurriedRuntime();
      const platform = await world.platform(runtime);
      const membersAfter = async (minutes) => {
        await sleep(runtime.clock, minutes * 60_000);
        await platform.discovery.discover(signal);
        return platform.expected({ name: a }).value;
      };
      await membersAfter(0);
      bed.volumes.pop();
      expect([await membersAfter(4), await membersAfter(2)]).to.eql([[a, b], [a]]);
    });

    it('asks the API for its location where the metadata lacks it, and needs a private network', async () => {
      const { here } = world;
      for (const status of [404, 200]) {
        here.metadataFault = ({ url }) => (url.pathname.endsWith('zone') ? [status, ''] : undefined);
        expect(await (await world.cloud()).self()).to.eql({
          id: String(here.number),
          zone: 'fsn1',
          address: here.address,
        });
      }
      here.metadataFault = ({ url }) => (url.pathname.endsWith('networks') ? [200, '[]'] : undefined);
      await fails((await world.cloud()).self(), 'not-found', 'has no private address');
    });
  });
});
