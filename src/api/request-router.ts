import type { MethodDefinition } from '@grpc/grpc-js';
import type { Archive } from '../archive/archive.js';
import type { Decide } from '../cluster/planner.js';
import { refusal } from '../cluster/operations/refusals.js';
import type { Outside } from '../cluster/outside.js';
import { BEAT_MS, SILENCE_MS, STILL_WATCHING } from '../cluster/ownership.js';
import type { HistoryEntry } from '../cluster/record.js';
import { awaitUpdates, PROTOCOL_LEVEL } from '../cluster/releases.js';
import { pass, type Proposal } from '../cluster/verdict.js';
import type { Plan } from '../generated/etcdmanager/v1/admin.js';
import type { DeclareLostRequest } from '../generated/etcdmanager/v1/restore.js';
import { ClusterStatus, StatusServiceService as STATUS } from '../generated/etcdmanager/v1/status.js';
import { UNTRIED } from '../leader/leader.js';
import type { DiskVolume } from '../member/disk-volume.js';
import type { SupervisedEtcd } from '../member/supervised-etcd.js';
import type { PeerAddress } from '../network/discovery.js';
import type { PeerDiscovery } from '../network/peer-discovery.js';
import type { BackupDutyHolder } from '../node/backup-duty.js';
import { ELECTION_LOOK_MS, ELECTION_WAIT_MS, type ClusterNode } from '../node/cluster-node.js';
import type { DaemonUpkeep } from '../node/upkeep-work.js';
import type { DaemonOptions } from '../options/load-options.js';
import type { DaemonCertificates } from '../pki/daemon-certificates.js';
import type { Log } from '../runtime/log.js';
import type { ObjectStore } from '../store/object-store.js';
import type { BackupTools } from './backups/open-target.js';
import type { Mesh } from './mesh.js';
import type { RpcServer } from './server.js';
import { sleep, type Clock } from '../runtime/clock.js';
import { ManagerError, refused } from '../runtime/errors.js';
import { sharedRun } from '../runtime/shared-run.js';
import { readRecord } from '../store/record-object.js';
import { fingerprintOf, requireConfirmed } from './plan-fingerprint.js';

const FORWARD_STATUS_MS = 7000;
const FORWARD_REQUEST_MS = 60_000;

const WATCH_WAIT_MS = ELECTION_WAIT_MS + SILENCE_MS + BEAT_MS;
const WATCH_LOOK_MS = 500;

interface PlanOptions<Request> {
  withoutLeader?: boolean;
  /** It ends work rather than starting any, so a leader of an older release may have it too. */
  isUndoing?: boolean;
  /** Answers in place of the refusal that other requests get while another manager's daemons are present. */
  whileHeld?: (request: Request) => Promise<Proposal>;
}

/** What the services use from the daemon's start. */
export interface ApiContext {
  options: DaemonOptions;
  certificates: DaemonCertificates;
  store: ObjectStore;
  /** Both stores with the backup keys, for backups and the journal. */
  archive: Archive;
  /** Standing problems with the volume or the cloud. */
  warnings: () => string[];
  clock: Clock;
  log: Log;
}

/** What they use once the daemon has its volume. */
export interface ServedDaemon {
  self: PeerAddress;
  node: ClusterNode;
  mesh: Mesh;
  discovery: PeerDiscovery;
  /** kOps' daemons, while any are present. */
  mixed: Outside & { giveUp(request: DeclareLostRequest): Promise<Proposal> };
  duty: BackupDutyHolder;
  upkeep: DaemonUpkeep;
  etcd: SupervisedEtcd;
  volume: DiskVolume;
  tools: BackupTools;
}

/** Where callers arrive: it answers from the first moment, and passes on to the leader what is the leader's. */
export class RequestRouter<Daemon extends ServedDaemon = ServedDaemon> {
  #daemon: Daemon | undefined;
  #waitingFor = 'the daemon is starting';
  readonly #ownStatus = sharedRun(() => this.daemon().node.status());
  readonly #leadersStatus = sharedRun(async () => {
    // An older leader's status would not say what waits for the update.
    const leader = this.#isUpdating() ? undefined : this.otherLeader();
    const asked = leader
      ? this.daemon().mesh.call(leader, STATUS.getStatus, { local: true }, FORWARD_STATUS_MS)
      : undefined;
    return (await asked?.catch(() => undefined)) ?? this.#ownStatus();
  });

  constructor(
    readonly server: RpcServer,
    readonly context: ApiContext,
  ) {}

  waitFor(reason: string): void {
    this.#waitingFor = reason;
  }

  admit(daemon: Daemon): void {
    this.#daemon = daemon;
  }

  daemon(): Daemon {
    if (this.#daemon) return this.#daemon;
    throw new ManagerError('unavailable', `this daemon has no volume yet: ${this.#waitingFor}`);
  }

  /** The leader's name, unless that is this daemon or there is none. */
  otherLeader(): string | undefined {
    const { node, self, mixed } = this.daemon();
    const leader = mixed.hold() ? undefined : node.election.leader()?.name;
    return leader === self.name ? undefined : leader;
  }

  /** Throws while another manager's daemons are present. */
  requireOwnRule(): void {
    const hold = this.daemon().mixed.hold();
    if (hold) throw refused(hold.reason, hold.advice.join('; '));
  }

  /** For a change that needs no leader. Without a volume, only this daemon's log has it. */
  noteRequest(text: string, by: string): void {
    this.#daemon?.node.noteInHistory(`an operator asked: ${text}`, by);
  }

  async status({ local }: { local: boolean }): Promise<ClusterStatus> {
    if (this.#daemon) return local ? this.#ownStatus() : this.#leadersStatus();
    return ClusterStatus.fromPartial({
      clusterName: this.context.options.clusterName,
      health: 'unavailable',
      summary: 'this daemon has no volume yet, and so knows nothing of the cluster',
      waitingFor: this.#waitingFor,
      advice: ['run `etcd-manager-ctl doctor` on this host', 'or ask another daemon with --endpoint'],
      warnings: this.context.warnings(),
    });
  }

  async history(): Promise<HistoryEntry[]> {
    return (
      (this.#daemon?.node.member.record ?? (await readRecord(this.context.store))?.record)?.history ?? []
    );
  }

  /** Serves a request that the leader weighs. `prepare` runs on the leader, and may read the store before it decides. */
  servePlan<Request extends { dryRun: boolean; fingerprint: string }>(
    method: MethodDefinition<Request, Plan>,
    prepare: (request: Request) => Promise<Decide> | Decide,
    { withoutLeader = false, isUndoing = false, whileHeld }: PlanOptions<Request> = {},
  ): void {
    this.server.unary(method, 'admin', async (request, { name: by }) => {
      const { node, mesh, mixed } = this.daemon();
      if (whileHeld && mixed.hold()) return planOf(await whileHeld(request));
      this.requireOwnRule();
      const held = this.#isUpdating() && !isUndoing ? awaitUpdates(await node.observer.observe()) : pass;
      if (held.kind === 'wait') throw refusal(held.reason, held.advice[0]);
      const { clock } = this.context;
      const asking = { dryRun: request.dryRun, askedMs: clock.wallMs(), by };
      let fingerprint = '';
      const decider = async (): Promise<Decide> => {
        const decide = await prepare(request);
        return (cluster) => {
          const proposal = decide(cluster);
          fingerprint = fingerprintOf(cluster, proposal);
          if (proposal.action) requireConfirmed(request.fingerprint, fingerprint, proposal);
          return proposal;
        };
      };
      const attempt = async (): Promise<Plan> => {
        const leader = this.otherLeader();
        if (leader) return mesh.call(leader, method, request, FORWARD_REQUEST_MS, by);
        if (node.election.leader())
          return planOf(await node.leader.propose(await decider(), asking), fingerprint);
        const taken = withoutLeader && (await node.proposeWithoutLeader(await decider(), asking));
        if (taken) return planOf(taken, fingerprint);
        const hint = '`etcd-manager-ctl status` says why';
        throw new ManagerError('unavailable', 'the daemons have no leader', { hint, cause: UNTRIED });
      };

      const startMs = clock.monotonicMs();
      for (let answeredMs = startMs; ;) {
        try {
          return await attempt();
        } catch (error) {
          if (!(error instanceof ManagerError) || error.code !== 'unavailable') throw error;
          const isWatching = error.cause === STILL_WATCHING;
          const isHarmless = isWatching || request.dryRun || error.cause === UNTRIED;
          const nowMs = clock.monotonicMs();
          if (isWatching) answeredMs = nowMs;
          const isOverdue = isWatching
            ? nowMs - startMs > WATCH_WAIT_MS
            : nowMs - answeredMs > ELECTION_WAIT_MS;
          if (!isHarmless || isOverdue) throw error;
          await sleep(clock, isWatching ? WATCH_LOOK_MS : ELECTION_LOOK_MS);
        }
      }
    });
  }

  #isUpdating(): boolean {
    return (this.daemon().node.member.record?.writerLevel ?? PROTOCOL_LEVEL) < PROTOCOL_LEVEL;
  }
}

function planOf({ summary, steps, warnings, operationId }: Proposal, fingerprint = ''): Plan {
  return { summary, steps, warnings, operationId: operationId ?? '', fingerprint };
}
