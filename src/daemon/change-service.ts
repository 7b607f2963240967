import { proposeReplacement } from '../cluster/rolling/replace.js';
import { proposeResize } from '../cluster/rolling/resize.js';
import { proposeUpgrade } from '../cluster/rolling/upgrade-request.js';
import { AdminServiceService as ADMIN } from '../generated/etcdmanager/v1/admin.js';
import { ManagerError } from '../runtime/errors.js';
import type { FrontDesk } from './front-desk.js';

/** The admin calls that start a rolling change. */
export function serveRollingChanges(desk: FrontDesk): void {
  const refuseFixedSpec = (): void => {
    if (!desk.base.options.staticConfig) return;
    throw new ManagerError(
      'refused',
      'nothing was changed: --static-config fixes the members and the version',
      {
        hint: 'change it on every host and restart the daemons; the change then rolls out by itself',
      },
    );
  };
  desk.serveChange(ADMIN.upgrade, ({ etcdVersion }) => {
    refuseFixedSpec();
    return (cluster) => proposeUpgrade(cluster, etcdVersion);
  });
  desk.serveChange(ADMIN.resize, ({ memberCount }) => {
    refuseFixedSpec();
    return (cluster) => proposeResize(cluster, memberCount);
  });
  desk.serveChange(
    ADMIN.replaceMember,
    ({ name }) =>
      (cluster) =>
        proposeReplacement(cluster, name),
  );
}
