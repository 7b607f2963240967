import { setTimeout as delay } from 'node:timers/promises';
import { expect } from 'chai';
import { useClusters } from './harness/cluster.js';
import { peerCredentials, servedCertificate } from './harness/fresh-connection.js';
import { PORTS } from './harness/host.js';

/** Renewal comes half way, so a daemon on a loaded machine has six seconds to spare. */
const LIFETIME_MS = 14_000;

describe('certificates that last for seconds', function () {
  this.timeout(300_000);
  const create = useClusters();

  it('let new connections in on every port for five lifetimes, with no restart', async () => {
    const cluster = await (await create({ flags: [`--cert-validity=${LIFETIME_MS}ms`] })).start();
    const pids = () => cluster.hosts.flatMap((host) => [host.etcdPid(), host.isUp && host.daemon.pid]);
    const running = pids();
    const writer = cluster.writer({ everyMs: 400 });
    const serials = new Map<string, Set<string>>();
    const note = (place: string, { serialNumber }) =>
      serials.set(place, (serials.get(place) ?? new Set<string>()).add(serialNumber));

    for (const endMs = Date.now() + 5 * LIFETIME_MS; Date.now() < endMs; await delay(3000)) {
      for (const [index, host] of cluster.hosts.entries()) {
        const neighbour = cluster.hosts.at(index - 1);
        note(`${host.name} client`, await servedCertificate(host, PORTS.client, cluster.etcdCredentials));
        note(`${host.name} peer`, await servedCertificate(host, PORTS.peer, peerCredentials(neighbour)));
        expect((await host.status()).clusterName).to.equal('etcd');
      }
    }

    for (const [place, seen] of serials) expect(seen.size, place).to.be.at.least(5);
    const { members, backups } = await cluster.until(
      'a healthy cluster, with a daemon on backup duty',
      ({ health, waitingFor, operation, backups }) =>
        health === 'healthy' && !waitingFor && !operation && backups,
    );
    expect(members.filter(({ healthy }) => healthy)).to.have.length(3);
    expect(backups.failures).to.equal(0);
    expect(pids()).to.deep.equal(running);
    await writer.verify();
  });
});
