import type { ClusterSpec } from '../../src/cluster/spec.js';
import { SPEC_KEY, writePause, writeSpec } from '../../src/store/control-files.js';
import type { Strike } from './faults.js';
import type { World } from './world.js';

/** The person at the terminal, who remembers what they asked for. */
export class Operator {
  spec: ClusterSpec;

  constructor(private readonly world: World) {
    this.spec = world.setting.spec;
  }

  configure(change: Partial<ClusterSpec> = {}): void {
    this.spec = { ...this.spec, ...change };
    void writeSpec(this.world.bucket, this.spec);
  }

  /** What status tells them to do about a spec that has gone. */
  replaceMissingSpec(): void {
    if (!this.world.bucket.objects.has(SPEC_KEY)) this.configure();
  }
}

export const REQUESTS: Record<string, (operator: Operator, strike: Strike) => void> = {
  'pauses repair'(_operator, { world, mend }) {
    void writePause(world.bucket, true);
    mend(() => void writePause(world.bucket, false));
  },
  'asks for more members'(operator, { world }) {
    if (!world.ledger.newest) return;
    operator.configure({ memberCount: world.chance.between(operator.spec.memberCount, world.hosts.length) });
  },
  "changes etcd's settings on every host"(_operator, { world }) {
    for (const host of world.hosts) {
      host.settings += 1;
      if (!host.daemon) continue;
      host.killDaemon();
      host.start();
    }
  },
  'takes a backup'(_operator, { host }) {
    host.daemon?.work.backUp().catch(() => {});
  },
};
