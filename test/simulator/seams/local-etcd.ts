import type { ProcessState } from '../../../src/cluster/etcd-facts.js';
import type { Membership } from '../../../src/cluster/membership.js';
import { bareVersion } from '../../../src/cluster/spec.js';
import type { LocalEtcd } from '../../../src/member/local-etcd.js';
import { advertisedPeerUrls } from '../../../src/member/peer-urls.js';
import { SimulatedClient } from '../etcd/client.js';
import type { EtcdData } from '../etcd/data.js';
import type { EtcdProcess, Launch } from '../etcd/process.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';
import type { Life } from './life.js';

const STABLE_AFTER_MS = 10_000;
const STOPPED: ProcessState = { phase: 'stopped', failures: 0, removed: false, settingsStale: false };

/** Keeps a simulated etcd running as the real supervisor does: it adopts, restarts and backs off. */
export class SimulatedLocalEtcd implements LocalEtcd {
  /** It has been told to run a member at some time. */
  wasRun = false;
  /** As on a real host, damage shows only when etcd is started, and the next daemon must find it again. */
  foundBroken: EtcdData | undefined;
  #membership: Membership | undefined;
  #launch: Launch | undefined;
  #state = STOPPED;
  #startedMs = 0;
  #cancelTimer = () => {};
  #client: SimulatedClient | undefined;

  constructor(
    private readonly world: World,
    private readonly host: Host,
    private readonly life: Life,
    private readonly onChange: () => void,
  ) {}

  run(membership: Membership): Promise<void> {
    this.wasRun = true;
    return this.life.effect('starting etcd', this.world.chance.between(10, 80), () => {
      const { host } = this;
      const isNew = this.#membership?.token !== membership.token;
      this.#membership = membership;
      if (this.#launch?.quarantined !== membership.quarantined) this.#client = undefined;
      this.#launch = {
        version: bareVersion(membership.etcdVersion),
        peerUrl: host.urls.peer[0],
        quarantined: membership.quarantined,
        trusted: host.authority.trusted,
        settings: host.settings,
      };
      if (isNew) this.#state = STOPPED;
      if (!this.#state.removed) this.#start();
    });
  }

  stop(): Promise<void> {
    const { host, world } = this;
    this.#unwatch();
    this.onChange();
    const stop = () => {
      if (host.etcd?.running) {
        world.stewardship.stoppingEtcd(host);
        world.raft.exit(host.etcd, 'its daemon stopped it');
      }
      this.#update(STOPPED);
    };
    if (!host.etcd?.running) return this.life.later(1, stop);
    return this.life.effect('stopping etcd', world.chance.spread(10, 1000), stop);
  }

  /** No simulated operator makes a change that is refused. */
  async refuseNewSettings(): Promise<void> {}

  async isLeftRunning(): Promise<boolean> {
    return Boolean(this.host.etcd?.running);
  }

  release(): void {
    this.#unwatch();
  }

  state(): ProcessState {
    return this.#state;
  }

  untilListening(atMostMs: number): Promise<void> {
    return this.life.later(this.host.etcd?.running ? 100 : atMostMs, () => {});
  }

  /** No simulated operator changes a port. */
  reach(): Promise<void> {
    return this.life.later(5, () => {});
  }

  actualVersion(version: string): Promise<string> {
    return this.life.later(20, () => bareVersion(version));
  }

  /** The host's CA files have changed. */
  checkSettings(): void {
    this.#launch &&= { ...this.#launch, trusted: this.host.authority.trusted };
    if (this.#launch && this.#state.phase === 'running')
      this.#update({ ...this.#state, settingsStale: this.#isStale() });
  }

  client(): SimulatedClient | undefined {
    if (this.#client || !this.#launch) return this.#client;
    const { host, world } = this;
    // Stopping closes the client, and quarantine moves the client port.
    const client = new SimulatedClient(world.raft, world.boot, this.life, () =>
      this.#client === client && host.etcd?.launch.quarantined === this.#launch.quarantined
        ? host.etcd
        : undefined,
    );
    return (this.#client = client);
  }

  #start(): void {
    const { host, world } = this;
    this.#cancelTimer();
    if (host.etcd && host.etcd.data.token !== this.#membership.token) {
      host.etcd.onExit = () => {};
      world.raft.exit(host.etcd, 'it was left running on other data');
    }
    let process: EtcdProcess;
    try {
      process = host.etcd?.running ? host.etcd : this.#spawn();
    } catch (error) {
      world.trace(host.name, `etcd cannot start: ${error.message}`);
      return this.#retry(error.message, this.#state.failures + 1);
    }
    host.etcd = process;
    this.#startedMs = world.scheduler.nowMs;
    process.onExit = (why) => (this.#cancelTimer = this.life.after(5, () => this.#exited(why)));
    if (this.#state.lastError !== undefined) {
      const forget = () =>
        process.running && this.#update({ ...this.#state, failures: 0, lastError: undefined });
      this.#cancelTimer = this.life.after(STABLE_AFTER_MS, forget);
    }
    this.#update({ ...this.#state, phase: 'running', settingsStale: this.#isStale() });
  }

  #isStale(): boolean {
    return JSON.stringify(this.#launch) !== JSON.stringify(this.host.etcd.launch);
  }

  #spawn(): EtcdProcess {
    const { host, world } = this;
    const { disk } = host;
    const { token, nodes, founding } = this.#membership;
    if (host.diskFails || disk.membership?.token !== token || !(disk.data || disk.entering))
      throw new Error('its data is no longer on the volume');
    if (disk.data?.broken) {
      this.foundBroken = disk.data;
      throw new Error('walpb: crc mismatch');
    }
    if (host.failingVersions.includes(this.#launch.version)) throw new Error('a setting is not known');
    if (!disk.data) {
      disk.data = world.boot.makeData(host, this.#launch, {
        token,
        state: founding ? 'new' : 'existing',
        nodes: nodes.map(({ name, urls }) => ({
          name,
          peerUrl: (name === host.name
            ? advertisedPeerUrls(host.urls, this.#membership, name)
            : urls.peer)[0],
        })),
      });
      world.ledger.dataMade(host);
    }
    world.ledger.starting(host);
    world.stewardship.starting(host, this.#launch.version);
    return world.boot.start(host, disk.data, this.#launch);
  }

  #exited(why: string): void {
    if (!this.#launch) return;
    if (why.includes('removed')) return this.#update({ ...STOPPED, removed: true, lastError: why });
    const stayedUp = this.world.scheduler.nowMs - this.#startedMs >= STABLE_AFTER_MS;
    this.#retry(why, stayedUp ? 0 : this.#state.failures + 1);
  }

  #retry(lastError: string, failures: number): void {
    const pauseMs = failures <= 1 ? 0 : Math.min(10_000, 100 * 2 ** (failures - 2));
    this.#cancelTimer = this.life.after(pauseMs + 50, () => this.#launch && this.#start());
    this.#update({ ...STOPPED, phase: 'failing', failures, lastError });
  }

  #unwatch(): void {
    this.#cancelTimer();
    this.#launch = this.#membership = this.#client = undefined;
    if (this.host.etcd && !this.life.dead) this.host.etcd.onExit = () => {};
  }

  #update(state: ProcessState): void {
    if (state === this.#state) return;
    this.#state = state;
    this.onChange();
  }
}
