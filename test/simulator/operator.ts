import type { Observation } from '../../src/cluster/observation.js';
import type { ClusterRecord } from '../../src/cluster/record.js';
import { proposeUpgrade } from '../../src/cluster/rolling/upgrade-request.js';
import type { ClusterSpec } from '../../src/cluster/spec.js';
import type { Proposal } from '../../src/cluster/verdict.js';
import { explain } from '../../src/runtime/errors.js';
import { SPEC_KEY, writeSpec } from '../../src/store/control-files.js';
import type { World } from './world.js';

/** How long they watch a cluster that says it waits for them, before they do as it says. */
const PATIENCE_MS = 4000;

/** The person at the terminal. */
export class Operator {
  actedMs = 0;
  #written: ClusterSpec;

  constructor(private readonly world: World) {}

  /** As the last leader had it. */
  get record(): ClusterRecord | undefined {
    return this.world.leadership.stored ?? this.world.lastPass?.cluster.record;
  }

  get spec(): ClusterSpec {
    return this.record?.spec ?? this.#written;
  }

  /** Writes the spec into the store, as kOps does. */
  configure(change: Partial<ClusterSpec>): void {
    this.#written = { ...this.spec, ...change };
    this.actedMs = this.world.scheduler.nowMs;
    this.world.trace('OPERATOR', `the spec is ${JSON.stringify(this.#written)}`);
    void writeSpec(this.world.bucket, this.#written);
    this.world.leaderOrAny().daemon?.node.nudgeLeader();
  }

  /** Puts a request to the leader, as the admin service does. It may be refused, or get no answer. */
  ask(decide: (cluster: Observation) => Proposal): void {
    const { world } = this;
    const { daemon } = world.leaderOrAny();
    this.actedMs = world.scheduler.nowMs;
    daemon?.life
      .later(1, () => daemon.node.leader.propose(decide, { dryRun: false }))
      .catch((error) => world.trace('OPERATOR', `is told: ${explain(world.expected(error))}`))
      .finally(() => (this.actedMs = world.scheduler.nowMs));
  }

  /** Once the faults are over: does what only an operator can, and what status advises. */
  attend(): void {
    const { bucket, scheduler } = this.world;
    if (!bucket.objects.has(SPEC_KEY)) this.configure({});
    if (scheduler.nowMs - this.actedMs < PATIENCE_MS) return;
    const { failedUpgrade } = this.record ?? {};
    if (failedUpgrade) this.ask((cluster) => proposeUpgrade(cluster, this.spec.etcdVersion));
  }
}
