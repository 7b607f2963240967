import { expect } from 'chai';
import { Binaries } from '../../src/etcd/binaries.js';
import { SupervisedEtcd } from '../../src/member/supervised-etcd.js';
import { systemClock } from '../../src/runtime/clock.js';
import { silentLog } from '../../src/runtime/log.js';
import { eventually, failureOf, writeCertificates } from '../etcd/examples.js';
import { etcdVersion, needs } from '../parts/needs.js';
import { loopbackAddress } from '../parts/plain-etcd.js';
import { ETCD_BIN_DIR } from '../parts/programs.js';
import { MEMBERSHIP, useDisks, volumeOn } from './scratch-volume.js';

describe('a member with ETCD_LISTEN_CLIENT_HTTP_URLS', () => {
  needs('etcd 3.5');
  const newDisk = useDisks();
  let etcd;
  afterEach(() => etcd.stop(0));

  for (const scheme of ['https', 'http']) {
    it(`serves HTTP there except in quarantine, and always gives its cluster version, over ${scheme}`, async () => {
      const [address, volume] = [loopbackAddress(), volumeOn(newDisk())];
      const at = (port) => [`${scheme}://${address}:${port}`];
      const urls = { peer: at(23800), client: at(23790), quarantine: at(23940) };
      const httpUrl = `http://${address}:23850`;
      const { files, tls } = await writeCertificates(newDisk(), [address, 'etcd-a']);
      etcd = new SupervisedEtcd({
        ...{ name: 'etcd-a', urls, volume, listenAddress: address, metricsUrls: [] },
        ...{ clock: systemClock, log: silentLog, onChange() {} },
        binaries: new Binaries({ binDir: ETCD_BIN_DIR, path: '' }),
        tuning: { variables: { ETCD_LISTEN_CLIENT_HTTP_URLS: httpUrl } },
        certificates: {
          onRenewed() {},
          issueForEtcd: async () => (scheme === 'https' ? { peer: files, client: files } : undefined),
          etcdClient: () => tls,
        },
      });
      const nodes = [{ name: 'etcd-a', urls }];
      const membership = { ...MEMBERSHIP, etcdVersion: etcdVersion('3.5'), nodes, founding: true };
      await volume.read();
      await volume.enter(membership);

      for (const quarantined of [false, true]) {
        await etcd.run({ ...membership, quarantined });
        await eventually(async () => expect((await etcd.client().versions()).cluster).to.equal('3.5.0'));
        const health = fetch(`${httpUrl}/health`, { headers: { connection: 'close' } });
        if (quarantined) expect((await failureOf(health)).cause.code).to.equal('ECONNREFUSED');
        else expect(await (await health).json()).to.include({ health: 'true' });
        await etcd.stop(0);
      }
    });
  }
});
