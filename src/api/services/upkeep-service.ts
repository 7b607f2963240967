import {
  proposeFinish,
  proposeRenewal,
  proposeRotation,
} from '../../cluster/operations/rotate-ca/request.js';
import { proposeDefrag } from '../../cluster/operations/defrag/request.js';
import { AdminServiceService as ADMIN } from '../../generated/etcdmanager/v1/admin.js';
import { DaemonServiceService as DAEMON } from '../../generated/etcdmanager/v1/daemon.js';
import { DEFAULT_CA_VALIDITY_MS } from '../../pki/init.js';
import { ManagerError } from '../../runtime/errors.js';
import type { RequestRouter } from '../request-router.js';

/** Once a CA has expired, no daemon starts. */
const SHORTEST_CA_VALIDITY_MS = 86_400_000;

/** The calls for defragmentation and certificates. */
export function serveUpkeep(router: RequestRouter): void {
  const refuseInsecure = (): void => {
    if (!router.context.options.insecure) return;
    throw new ManagerError(
      'refused',
      'with --insecure, the new CA keys would cross the network in the clear',
      {
        hint: 'change the files on each host by hand, and run `etcd-manager-ctl certs renew` after each stage',
      },
    );
  };
  router.serveChange(ADMIN.defragment, (request) => (cluster) => proposeDefrag(cluster, request));
  router.serveChange(ADMIN.renewCertificates, () => proposeRenewal);
  router.serveChange(ADMIN.rotateCa, ({ names, finish, force, ...request }) => {
    refuseInsecure();
    if (finish) return (cluster) => proposeFinish(cluster, { force });
    const validityMs = request.validityMs || DEFAULT_CA_VALIDITY_MS;
    if (!Number.isFinite(validityMs) || validityMs < SHORTEST_CA_VALIDITY_MS)
      throw new ManagerError('usage', 'a new CA must last for at least a day', {
        hint: 'give --validity 10y',
      });
    return (cluster) => proposeRotation(cluster, { names, validityMs });
  });
  router.server.unary(DAEMON.fetchAuthority, 'daemon', async ({ name, fingerprint }) => {
    refuseInsecure();
    return { pem: await router.daemon().upkeep.exportAuthority(name, fingerprint) };
  });
}
