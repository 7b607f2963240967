import { AdminServiceService as ADMIN } from '../../generated/etcdmanager/v1/admin.js';
import { DaemonServiceService as DAEMON } from '../../generated/etcdmanager/v1/daemon.js';
import { DEFRAG } from '../../cluster/operations/defrag/request.js';
import { refusal } from '../../cluster/operations/refusals.js';
import { REPLACE } from '../../cluster/operations/replace/steps.js';
import { RESIZE } from '../../cluster/operations/resize/steps.js';
import { proposeRenewal, ROTATE_CA } from '../../cluster/operations/rotate-ca/request.js';
import { propose, proposeCancel } from '../../cluster/operations/table.js';
import { UPGRADE } from '../../cluster/operations/upgrade/request.js';
import { proposeReclaim } from '../../cluster/store-dispute.js';
import { DEFAULT_CA_VALIDITY_MS } from '../../pki/init.js';
import { invalid, refused } from '../../runtime/errors.js';
import { writePause } from '../../store/control-files.js';
import { callLine } from '../audit.js';
import { requireOwnStore } from '../own-store.js';
import type { RequestRouter } from '../request-router.js';

/** Once a CA has expired, no daemon starts. */
const SHORTEST_CA_VALIDITY_MS = 86_400_000;

export function serveAdminService(router: RequestRouter): void {
  const { options, store, clock } = router.context;
  const refuseFixedSpec = (): void => {
    if (!options.staticConfig) return;
    throw refusal(
      '--static-config fixes the members and the version',
      'change it on every host and restart the daemons; the change then rolls out by itself',
    );
  };
  const refuseInsecure = (): void => {
    if (!options.insecure) return;
    throw refused(
      'with --insecure, the new CA keys would cross the network unencrypted',
      'change the files on each host by hand, and run `etcd-manager-ctl certs renew` after each stage',
    );
  };
  router.server.unary(ADMIN.setPaused, 'admin', async ({ paused }, caller) => {
    await requireOwnStore(() => router.status({ local: true }), clock);
    await writePause(store, paused);
    router.noteRequest(`${paused ? 'pause' : 'resume'} automatic repair`, caller.name);
    return {};
  });
  router.servePlan(ADMIN.upgrade, ({ etcdVersion }) => {
    refuseFixedSpec();
    return (cluster) => propose(UPGRADE, cluster, etcdVersion);
  });
  router.servePlan(ADMIN.resize, ({ memberCount }) => {
    refuseFixedSpec();
    return (cluster) => propose(RESIZE, cluster, memberCount);
  });
  router.servePlan(
    ADMIN.replaceMember,
    ({ name }) =>
      (cluster) =>
        propose(REPLACE, cluster, name),
  );
  router.servePlan(ADMIN.defragment, (request) => (cluster) => propose(DEFRAG, cluster, request));
  router.servePlan(ADMIN.renewCertificates, () => proposeRenewal);
  router.servePlan(ADMIN.rotateCa, ({ names, finish, force, ...request }) => {
    refuseInsecure();
    if (finish) return (cluster) => propose(ROTATE_CA, cluster, { force });
    const validityMs = request.validityMs || DEFAULT_CA_VALIDITY_MS;
    if (!Number.isFinite(validityMs) || validityMs < SHORTEST_CA_VALIDITY_MS)
      throw invalid('a new CA must last for at least a day', 'give --validity 10y');
    return (cluster) => propose(ROTATE_CA, cluster, { names, validityMs });
  });
  router.servePlan(ADMIN.reclaimStore, () => proposeReclaim, { withoutLeader: true });
  router.servePlan(ADMIN.cancel, () => proposeCancel, { withoutLeader: true, isUndoing: true });
  router.server.unary(DAEMON.fetchAuthority, 'daemon', async (request, caller) => {
    refuseInsecure();
    router.context.log.info(callLine(caller, DAEMON.fetchAuthority.path, request));
    return { pem: await router.daemon().upkeep.exportAuthority(request.name, request.fingerprint) };
  });
}
