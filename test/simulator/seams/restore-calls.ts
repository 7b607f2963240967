import type { Observation } from '../../../src/cluster/observation.js';
import type { Proposal } from '../../../src/cluster/verdict.js';
import { serveRestoreService } from '../../../src/api/services/restore-service.js';
import { RestoreServiceService as RESTORE } from '../../../src/generated/etcdmanager/v1/restore.js';
import type { Daemon } from '../host.js';

export type Decide = (cluster: Observation) => Proposal;

/** What the daemon's own handler makes of a call to its restore service, having read the store. */
export async function prepareCall(
  { store, life, node }: Daemon,
  call: keyof typeof RESTORE,
  request: object,
): Promise<Decide> {
  const handlers = new Map();
  const router = {
    context: { archive: store, clock: life },
    daemon: () => ({ node }),
    servePlan: (method, handler) => handlers.set(method, handler),
  };
  serveRestoreService(router as never);
  return handlers.get(RESTORE[call])(request);
}
