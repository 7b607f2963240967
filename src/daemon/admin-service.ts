import { proposeCancel } from '../cluster/rules/cancel.js';
import { proposeReclaim } from '../cluster/store-dispute.js';
import { AdminServiceService as ADMIN } from '../generated/etcdmanager/v1/admin.js';
import { requireOwnStore } from '../rpc/own-store.js';
import { writePause } from '../store/control-files.js';
import { serveRollingChanges } from './change-service.js';
import type { FrontDesk } from './front-desk.js';

export function serveAdminService(desk: FrontDesk): void {
  desk.server.unary(ADMIN.setPaused, 'admin', async ({ paused }) => {
    await requireOwnStore(() => desk.status({ local: true }), desk.base.clock);
    await writePause(desk.base.store, paused);
    desk.nudgeLeader();
    return {};
  });
  serveRollingChanges(desk);
  desk.serveChange(ADMIN.reclaimStore, () => proposeReclaim, { withoutLeader: true });
  desk.serveChange(ADMIN.cancel, () => proposeCancel, { withoutLeader: true });
}
