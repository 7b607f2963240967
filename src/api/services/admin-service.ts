import { proposeCancel } from '../../cluster/operations/cancel.js';
import { proposeReclaim } from '../../cluster/store-dispute.js';
import { AdminServiceService as ADMIN } from '../../generated/etcdmanager/v1/admin.js';
import { requireOwnStore } from '../own-store.js';
import { writePause } from '../../store/control-files.js';
import { serveRollingChanges } from './change-service.js';
import type { RequestRouter } from '../request-router.js';

export function serveAdminService(router: RequestRouter): void {
  router.server.unary(ADMIN.setPaused, 'admin', async ({ paused }) => {
    await requireOwnStore(() => router.status({ local: true }), router.context.clock);
    await writePause(router.context.store, paused);
    router.nudgeLeader();
    return {};
  });
  serveRollingChanges(router);
  router.serveChange(ADMIN.reclaimStore, () => proposeReclaim, { withoutLeader: true });
  router.serveChange(ADMIN.cancel, () => proposeCancel, { withoutLeader: true });
}
