import type { Decide } from '../../cluster/planner.js';
import { IMPORT } from '../../cluster/operations/import/kind.js';
import { propose } from '../../cluster/operations/table.js';
import { describeSource, inspectSource } from '../../import/inspect.js';
import { usersOf } from '../../import/source-auth.js';
import { describeClientUsers } from '../../cluster/auth-state.js';
import { proposeForget } from '../../cluster/operations/import/former-source.js';
import { proposeAbort, proposeCutover } from '../../cluster/operations/import/request.js';
import {
  ImportServiceService as SERVICE,
  type StartImportRequest,
} from '../../generated/etcdmanager/v1/import.js';
import { seal } from '../../pki/sealing.js';
import { messageOf, refused } from '../../runtime/errors.js';
import { credentialsKeyOf } from '../../store/import-credentials.js';
import type { RequestRouter } from '../request-router.js';
import { tlsOf } from '../../node/import-work.js';

/** Kubernetes' controllers renew their leases every two seconds. */
const QUIET_MS = 3000;
const DEADLINE_MS = 2 * 60_000;

export function serveImportService(router: RequestRouter): void {
  router.servePlan(SERVICE.startImport, (request) => prepareImport(router, request));
  router.servePlan(SERVICE.cutOver, async ({ freeze, quietMs, deadlineMs }) => {
    const warnings = await usersOfCopy(router).catch((error: unknown) => [
      `whether etcd's auth is on in the copy could not be read: ${messageOf(error)}`,
    ]);
    const limits = { quietMs: quietMs || QUIET_MS, limitMs: deadlineMs || DEADLINE_MS };
    return (cluster) => proposeCutover(cluster, { freeze, warnings, ...limits });
  });
  router.servePlan(SERVICE.abortImport, () => proposeAbort);
  router.servePlan(SERVICE.forgetSource, () => proposeForget);
}

/** They may have changed since the import's own plan, and one that `--import-from` began has had none. */
async function usersOfCopy(router: RequestRouter): Promise<string[]> {
  const { etcd } = router.daemon();
  const [{ enabled }, client] = [await etcd.auth(), etcd.client()];
  return enabled && client ? [describeClientUsers(await usersOf(client))] : [];
}

async function prepareImport(router: RequestRouter, request: StartImportRequest): Promise<Decide> {
  const { urls, ca, cert, key, prefix, replace } = request;
  const { node, etcd } = router.daemon();
  const credentials = { ca, cert, key };
  const caKey = router.context.certificates.sharedKey();
  if (key && !caKey)
    throw refused(
      "these daemons use no CA, so the source's key would be stored unencrypted",
      'drop --insecure or --etcd-insecure, or give the daemons of a new cluster --import-from and --import-key',
    );
  const etcdVersion = node.member.record?.spec.etcdVersion;
  const target =
    etcdVersion === undefined ? undefined : { tuning: router.context.options.tuning, etcdVersion };
  const report = await inspectSource({ urls, tls: tlsOf(credentials), prefix, target });
  const keyCount = await etcd
    .client()
    ?.countKeys()
    .catch(() => undefined);
  // A cluster that cannot say needs --replace, as one with no key count does.
  const own = await etcd.auth().catch(() => undefined);
  return (cluster) => {
    const credentialsKey = ca || cert || key ? credentialsKeyOf(cluster.freshToken) : undefined;
    const legacy = { urls, clusterId: report.clusterId, version: report.version, credentialsKey };
    const { warnings } = report;
    const proposal = propose(IMPORT, cluster, {
      legacy,
      description: describeSource(report),
      warnings,
      prefix,
      replace,
      keyCount: own && keyCount,
      hasUsers: own && own.userCount > 0,
      dropsAuth: own?.enabled && !report.auth,
    });
    const sealed = key && caKey && credentialsKey ? seal(key, caKey, credentialsKey) : '';
    const store = credentialsKey
      ? [{ kind: 'write-credentials', key: credentialsKey, credentials: { ca, cert, key: sealed } } as const]
      : [];
    return { ...proposal, action: { ...proposal.action, store } };
  };
}
