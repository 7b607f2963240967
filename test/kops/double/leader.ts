// What the double does when its id is the lowest. Like kOps' daemon, it gives up a cycle at the first failure.
import { randomBytes } from 'node:crypto';
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { until } from '../../../e2e/harness/until.js';
import type { GoDouble } from './daemon.js';
import { readStore } from './strict.js';
import { PHASE } from './wire.js';

const newToken = () => randomBytes(16).toString('base64url');

export class DoubleLeader {
  /** Cycles that ran to their end and found nothing to do. */
  quietCycles = 0;
  /** Why the last cycle ended early, if it did. */
  failure = '';
  /** Every change that it has begun. */
  readonly changes: string[] = [];
  #token = '';
  #accepted: string[] = [];
  #control;

  constructor(private readonly daemon: GoDouble) {}

  async cycle(): Promise<void> {
    try {
      const change = await this.#plan();
      if (change) this.changes.push(change.name);
      else this.quietCycles += 1;
      await change?.run();
      this.failure = '';
    } catch (error) {
      this.failure = error.message;
    }
  }

  order(name: string, method: string, request = {}) {
    const header = { cluster_name: 'etcd', leadership_token: this.#token };
    return this.daemon.call(name, method, { header, ...request });
  }

  backUp(name: string) {
    const { memberCount: member_count, etcdVersion: etcd_version } = this.#control.spec;
    const storage = this.daemon.host.cluster.storeUrl;
    return this.order(name, 'DoBackup', { storage, info: { cluster_spec: { member_count, etcd_version } } });
  }

  /** Only a new token makes it read the spec and the commands again. */
  async #assertLeadership(): Promise<string[]> {
    const { daemon } = this;
    const healthy = daemon.healthy();
    const names = healthy.map(({ id }) => id);
    const isNew = names.some((name) => !this.#accepted.includes(name));
    if (isNew) this.#token = newToken();
    const view = { leader: healthy[0], leadership_token: this.#token, healthy };
    for (const name of names) {
      const { accepted } = await daemon.call(name, 'LeaderNotification', { view });
      if (!accepted) throw new Error(`${name} rejects this leader`);
    }
    this.#accepted = names;
    if (isNew) this.#control = readStore(daemon.host.cluster.storeDir);
    return names;
  }

  async #plan() {
    const { daemon } = this;
    const names = await this.#assertLeadership();
    const peers = [];
    for (const name of names) peers.push({ name, ...(await daemon.call(name, 'GetInfo', {})) });
    for (const peer of peers) expect(peer.node_configuration.name).to.equal(peer.name);
    const configured = peers.filter((peer) => peer.etcd_state?.cluster);
    const member_map = {
      members: configured.map(({ name }) => ({ name, addresses: daemon.endpointsOf(name) })),
    };
    for (const { name } of configured) await daemon.call(name, 'UpdateEndpoints', { member_map });

    const { spec, commands } = this.#control;
    const change = (name: string, run: () => Promise<unknown>) => ({ name, run });
    if (!existsSync(this.#marker)) return change('create', () => this.#create(peers, spec));
    if (commands[0]) return change('restore', () => this.#restore(peers, commands[0]));
    const members = await Promise.any(configured.map((peer) => this.#membersOn(peer)));
    if (configured.some((peer) => peer.etcd_state.quarantined)) {
      return change('open', async () => {
        for (const { name } of configured) await this.order(name, 'Reconfigure', { quarantined: false });
      });
    }
    const serving = configured.filter((peer) => members.some(({ name }) => name === peer.name));
    for (const peer of serving) await this.#membersOn(peer);
    if (members.length > spec.memberCount) {
      const { id } = members.find(({ name }) => name === serving.at(-1).name);
      return change('remove', () => daemon.member.withEtcd(serving[0], (etcd) => etcd.removeMember(id)));
    }
    for (const { name, node_configuration, etcd_state } of serving) {
      expect(members.find((member) => member.name === name).peerUrls).to.eql(node_configuration.peer_urls);
      expect(etcd_state.cluster.nodes.find((node) => node.name === name).tls_enabled).to.equal(true);
    }
    const behind = serving.find((peer) => peer.etcd_state.etcd_version !== spec.etcdVersion);
    return (
      behind &&
      change('upgrade', () => this.order(behind.name, 'Reconfigure', { set_etcd_version: spec.etcdVersion }))
    );
  }

  async #create(peers, { memberCount, etcdVersion: etcd_version }) {
    if (peers.length < memberCount) throw new Error('too few peers');
    for (const { name, etcd_state } of peers) if (etcd_state) await this.order(name, 'StopEtcd');
    const nodes = peers
      .slice(0, memberCount)
      .map((peer) => ({ ...peer.node_configuration, tls_enabled: true }));
    const request = { cluster_token: newToken(), nodes, etcd_version };
    for (const phase of [PHASE.prepare, PHASE.initialCluster])
      for (const { name } of nodes) await this.order(name, 'JoinCluster', { ...request, phase });
    writeFileSync(this.#marker, `{"timestamp":${Date.now()}000000}`);
  }

  /** The keys are copied on the last member, which a story can so make a daemon of either kind. */
  async #restore(peers, { file, restoreBackup: { clusterSpec, backup } }) {
    const { storeDir, storeUrl: storage } = this.daemon.host.cluster;
    await this.#create(peers, clusterSpec);
    const { name } = peers[clusterSpec.memberCount - 1];
    await until('the new cluster', async () => this.#membersOn(await this.daemon.call(name, 'GetInfo', {})));
    await this.order(name, 'DoRestore', { storage, backup_name: backup });
    rmSync(path.join(storeDir, file));
    this.#control = readStore(storeDir);
  }

  #membersOn(peer) {
    return this.daemon.member.withEtcd(peer, async (etcd) => {
      await etcd.linearizableRevision({ timeoutMs: 2000 });
      return etcd.members();
    });
  }

  get #marker(): string {
    return path.join(this.daemon.host.cluster.storeDir, 'control/etcd-cluster-created');
  }
}
