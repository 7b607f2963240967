import { expect } from 'chai';
import { GoDouble } from '../../test/kops/double/daemon.js';
import { expectFitForGo, readStore } from '../../test/kops/double/strict.js';
import type { TestCluster } from '../harness/cluster.js';
import { PORTS, type TestHost } from '../harness/host.js';
import { until } from '../harness/until.js';

/** Puts doubles of kOps' daemon in the place of a cluster's own, and back. */
export class Doubles {
  readonly #running = new Map<TestHost, GoDouble>();
  readonly #all: GoDouble[] = [];

  constructor(private readonly cluster: TestCluster) {
    cluster.onClose(() => Promise.all([...this.#running.keys()].map((host) => this.stop(host))));
  }

  on(host: TestHost): GoDouble {
    return this.#running.get(host);
  }

  async stop(host: TestHost): Promise<void> {
    const double = this.on(host);
    this.#running.delete(host);
    await Promise.all([double?.stop(), host.stop()]);
  }

  /** Whatever a daemon of ours leaves behind is first checked. */
  async toGo(host: TestHost): Promise<GoDouble> {
    const wasOurs = host.isUp;
    await this.stop(host);
    if (wasOurs) {
      const { etcdVersion } = readStore(this.cluster.storeDir).spec;
      const peerUrls = [`https://${host.address}:${PORTS.peer}`];
      expectFitForGo(host.dataDir, { name: host.name, peerUrls, etcdVersion });
    }
    const double = new GoDouble(host);
    this.#running.set(host, double);
    this.#all.push(double);
    return double.start();
  }

  async toOurs(host: TestHost): Promise<void> {
    await this.stop(host);
    host.start();
    await until(`${host.name} to serve`, () => host.client().linearizableRevision({ timeoutMs: 2000 }));
  }

  /** Until the double on this host, as the leader, has gone through a cycle and found nothing to do. */
  async untilQuiet(host: TestHost): Promise<void> {
    const { leader } = this.on(host);
    const goal = leader.quietCycles + 2;
    await until(
      'a quiet cycle',
      () => leader.quietCycles >= goal || Promise.reject(new Error(leader.failure)),
    );
  }

  expectNoCrash(): void {
    expect(this.#all.flatMap(({ crashes }) => crashes)).to.eql([]);
  }
}
