import { proposeReplacement } from '../../cluster/operations/replace/replace.js';
import { proposeResize } from '../../cluster/operations/resize/resize.js';
import { proposeUpgrade } from '../../cluster/operations/upgrade/request.js';
import { AdminServiceService as ADMIN } from '../../generated/etcdmanager/v1/admin.js';
import { ManagerError } from '../../runtime/errors.js';
import type { RequestRouter } from '../request-router.js';

/** The admin calls that start a rolling change. */
export function serveRollingChanges(router: RequestRouter): void {
  const refuseFixedSpec = (): void => {
    if (!router.context.options.staticConfig) return;
    throw new ManagerError(
      'refused',
      'nothing was changed: --static-config fixes the members and the version',
      {
        hint: 'change it on every host and restart the daemons; the change then rolls out by itself',
      },
    );
  };
  router.serveChange(ADMIN.upgrade, ({ etcdVersion }) => {
    refuseFixedSpec();
    return (cluster) => proposeUpgrade(cluster, etcdVersion);
  });
  router.serveChange(ADMIN.resize, ({ memberCount }) => {
    refuseFixedSpec();
    return (cluster) => proposeResize(cluster, memberCount);
  });
  router.serveChange(
    ADMIN.replaceMember,
    ({ name }) =>
      (cluster) =>
        proposeReplacement(cluster, name),
  );
}
