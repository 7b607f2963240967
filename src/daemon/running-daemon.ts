import type { BackupTools } from '../api/backups/open-target.js';
import { withoutMirror } from '../archive/archive.js';
import { keyIdOf } from '../archive/encryption/keys.js';
import type { MemberUrls } from '../cluster/membership.js';
import type { Observation } from '../cluster/observation.js';
import { PROTOCOL_LEVEL } from '../cluster/releases.js';
import type { HostFacts } from '../cluster/report.js';
import type { Verdict } from '../cluster/verdict.js';
import { Binaries } from '../etcd/binaries.js';
import { killStrayScratch } from '../etcd/scratch.js';
import type { ClusterStatus } from '../generated/etcdmanager/v1/status.js';
import { DiskRestore } from '../member/disk-restore.js';
import type { MixedCluster } from '../kops/mixed-cluster.js';
import { DiskVolume } from '../member/disk-volume.js';
import { DiskEtcdFiles } from '../member/etcd-files.js';
import { servesAt } from '../member/remote-member.js';
import { SupervisedEtcd } from '../member/supervised-etcd.js';
import { endpointOf, urlHost, type PeerAddress } from '../network/discovery.js';
import { adminWhoSigned } from '../pki/admin-signature.js';
import { Mesh } from '../api/mesh.js';
import { RELEASE } from '../runtime/release.js';
import type { HostVolume } from '../volumes/provider.js';
import { BackupDutyHolder } from '../node/backup-duty.js';
import { ClusterNode } from '../node/cluster-node.js';
import type { DaemonContext } from './context.js';
import { DaemonImport } from '../node/import-work.js';
import { DaemonUpkeep } from '../node/upkeep-work.js';
import { addressProbes } from './address-probes.js';
import { bridgeToKops } from './kops-bridge.js';
import { PeerDiscovery } from '../network/peer-discovery.js';
import type { DaemonOptions } from '../options/load-options.js';

/** The real parts of a daemon that has its volume, wired to its node. */
export class RunningDaemon {
  readonly self: PeerAddress;
  readonly binaries: Binaries;
  readonly volume: DiskVolume;
  readonly etcd: SupervisedEtcd;
  readonly discovery: PeerDiscovery;
  readonly mesh: Mesh;
  readonly mixed: MixedCluster;
  readonly node: ClusterNode;
  readonly duty: BackupDutyHolder;
  readonly upkeep: DaemonUpkeep;
  readonly import: DaemonImport;
  readonly tools: BackupTools;
  /** What this daemon last saw as the leader, which it may no longer be. */
  lastPass: { status: ClusterStatus; atMs: number } | undefined;

  constructor(
    readonly context: DaemonContext,
    readonly hostVolume: HostVolume,
    address: string,
  ) {
    const { options, platform, certificates, store, archive, clock, random, log } = context;
    const { clusterName, staticConfig, tuning } = options;
    const fixedSpec = staticConfig && {
      memberCount: staticConfig.nodes.length,
      etcdVersion: staticConfig.etcdVersion,
    };
    const { name } = hostVolume;
    const urls = urlsOf(options, name, address);
    this.self = { name, host: address, port: options.grpcPort };
    this.binaries = new Binaries({ binDir: options.etcdBinDir, path: options.env.PATH ?? '' });
    this.volume = new DiskVolume(hostVolume, { clock, random });
    const { layout, trash } = this.volume;
    const { binaries } = this;
    this.etcd = new SupervisedEtcd({
      certificates,
      clock,
      log,
      name,
      urls,
      listenAddress: options.etcdAddress === '0.0.0.0' && address.includes(':') ? '::' : options.etcdAddress,
      metricsUrls: options.listenMetricsUrls,
      tuning,
      binaries,
      volume: this.volume,
      onChange: () => {
        this.node.member.wake();
        this.duty.review();
      },
      // A container's log is the only one that its operators look at.
      forwardLog:
        options.containerized || options.env.container
          ? (lines) => void process.stdout.write(lines)
          : undefined,
    });
    this.discovery = new PeerDiscovery({
      options,
      clock,
      random,
      log,
      self: this.self,
      discovery: platform.discovery,
      peersFile: layout.peersFile,
      onChange: () => this.node.peersChanged(),
    });
    this.mesh = new Mesh({
      clusterName,
      self: this.self,
      book: this.discovery.book,
      clock,
      log,
      tls() {
        const own = certificates.grpc();
        return own && { ca: own.ca, cert: own.clientCert, key: own.key };
      },
    });
    const { mixed, peers } = bridgeToKops(this);
    this.mixed = mixed;
    this.duty = new BackupDutyHolder({
      name,
      clock,
      runner: {
        host: name,
        store: withoutMirror(archive),
        mirror: archive.mirror && {
          mirror: archive.mirror,
          copyControl: async (looksAgain) => (await this.node.mirrorWatch?.copyControl(looksAgain)) === true,
        },
        binaries,
        tuning,
        workDir: layout.workDir,
        intervalMs: options.backupIntervalMs,
        drillIntervalMs: options.drillIntervalMs,
        retention: { hourlyMs: options.hourlyRetentionMs, dailyMs: options.dailyRetentionMs },
        journalIntervalMs: options.journalIntervalMs,
        journalRetentionMs: options.journalRetentionMs,
        clock,
        random,
        log,
      },
      etcd: this.etcd,
      readAuth: () => this.etcd.auth(),
      node: () => this.node,
      outside: mixed,
      share: (facts) => this.mesh.shareBackupFacts(facts),
    });
    this.upkeep = new DaemonUpkeep({
      settings: options,
      baseDir: layout.baseDir,
      etcd: this.etcd,
      certificates,
      runner: this.duty.runner,
      fetchAuthority: (from, successor) => this.mesh.fetchAuthority(from, successor),
      clock,
      log,
    });
    this.import = new DaemonImport({
      importFrom: options.importFrom,
      fixedSpec,
      tuning,
      store,
      certificates,
      clock,
      log,
      etcd: this.etcd,
      record: () => this.node.member.record,
      onChange: () => this.node.nudgeLeader(),
    });
    this.tools = {
      store: archive,
      binaries,
      tuning,
      workDir: layout.workDir,
      live: () => {
        const { membership, lastProbe } = this.node.member;
        return lastProbe.serving && !membership?.quarantined ? this.etcd.client() : undefined;
      },
    };
    this.node = new ClusterNode({
      level: PROTOCOL_LEVEL,
      store,
      mirror: context.mirror,
      clock,
      random,
      log,
      name,
      clusterName,
      urls,
      expected: () => platform.expected(hostVolume),
      deadMemberGraceMs: options.deadMemberGraceMs,
      fixedSpec,
      volume: this.volume,
      etcd: this.etcd,
      peers,
      outside: mixed,
      work: {
        restore: new DiskRestore({
          name,
          layout,
          trash,
          store: archive,
          binaries,
          tuning,
          spec: () => this.node.member.record?.spec,
          saveLegacySnapshot: (file, controls) => this.import.saveSnapshot(file, controls),
        }),
        import: this.import,
        upkeep: this.upkeep,
        files: new DiskEtcdFiles({ layout, tuning, clock }),
        backUp: async (step, { signal, progress }) => {
          const backup = await this.duty.runner.backUpNow(
            { kind: 'safety', step },
            { signal, onProgress: progress },
          );
          return { name: backup.name, revision: backup.sidecar.revision };
        },
        writeKeys: async (input, controls) =>
          (await import('../api/backups/restore-prefix.js')).writeKeys(this.tools, input, controls),
      },
      endpoint: endpointOf(this.self),
      trustsStore: options.containerized,
      verifyCommand(text, signed) {
        const authorities = certificates.grpc()?.ca;
        return authorities && adminWhoSigned(text, signed, { authorities, nowMs: clock.wallMs() });
      },
      probes: addressProbes(context, this.self, this.discovery.book),
      servesAt: (host, clusterId) => servesAt(host, clusterId, certificates),
      onStoreLoss: () => this.duty.runner.storeWasLost(),
      hostFacts: () => this.#facts(),
      onChange: () => this.#changed(),
      onPass: (cluster, verdict) => this.#passed(cluster, verdict),
    });
  }

  async open(signal: AbortSignal): Promise<void> {
    await this.node.open();
    this.upkeep.open(this.node.member.membership !== undefined);
    await this.mixed.open();
    await Promise.all([this.discovery.open(signal), killStrayScratch(this.volume.layout.workDir)]);
  }

  /** The node ends with `node.stop`, and the rest when the signal aborts. */
  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([
      this.node.run(),
      this.mixed.run(signal),
      this.duty.run(signal),
      this.import.run(signal),
      this.discovery.run(() => this.node.electorate(), signal),
      this.hostVolume.maintain(signal),
      this.context.platform.publishName(this.hostVolume, this.self.host, signal),
    ]);
  }

  async #facts(): Promise<HostFacts> {
    const { certificates, platform } = this.context;
    return {
      endpoint: endpointOf(this.self),
      zone: this.hostVolume.zone,
      daemonVersion: RELEASE,
      etcdVersions: await this.binaries.versions(),
      certificates: certificates.expiries(),
      warnings: [...platform.warnings(), ...this.discovery.warnings(), ...this.node.namesakes.warnings()],
      // A volume that cannot be read shows in the report's disk.
      setAside: await this.volume.trash.list().catch(() => undefined),
      backupKeys: this.context.archive.keyring?.keys.map(({ id }) => id),
      backupRecipients: this.context.archive.keyring?.recipients.map(keyIdOf),
      backupKeyProblem: this.context.archive.keyring?.problem,
      importOffer: this.import.offer,
      formerSource: this.import.watch.sighting,
      backups: this.duty.runner.facts(),
      journal: this.duty.runner.journalFacts(),
      mirror: this.duty.runner.mirrorFacts(),
      handover: this.mixed.handover(),
      ...(await this.upkeep.facts()),
    };
  }

  #changed(): void {
    this.duty.review();
    const hold = this.mixed.hold();
    const leader = this.node.election.leader()?.name;
    if (leader === this.self.name) return;
    const serving = this.node.member.lastProbe.serving ? 'etcd serves' : 'etcd does not serve';
    this.context.onState(`${serving}; ${hold?.reason ?? (leader ? `following ${leader}` : 'no leader')}`);
  }

  #passed(cluster: Observation, verdict: Verdict): void {
    this.duty.remember(cluster);
    this.duty.review();
    this.lastPass = { status: this.node.statusOf(cluster, verdict), atMs: cluster.nowMs };
    const { health, summary, waitingFor } = this.lastPass.status;
    this.context.onState(`leading; ${health}: ${waitingFor || summary}`);
  }
}

function urlsOf(options: DaemonOptions, name: string, address: string): MemberUrls {
  const fullName = options.dnsSuffix ? `${name}.${options.dnsSuffix}` : name;
  const expand = (urls: string[]): string[] =>
    urls.map((url) =>
      url.replaceAll('__name__', fullName).replaceAll(/\[?__address__\]?/g, urlHost(address)),
    );
  return {
    peer: expand(options.peerUrls),
    client: expand(options.clientUrls),
    quarantine: expand(options.quarantineClientUrls),
  };
}
