import { describeSource, inspectSource } from '../backup/import/inspect.js';
import { usersOf } from '../backup/import/source-auth.js';
import { describeClientUsers } from '../cluster/auth-state.js';
import { proposeForget } from '../cluster/import/former-source.js';
import { proposeAbort, proposeCutover, proposeImport } from '../cluster/import/request.js';
import type { Observation } from '../cluster/observation.js';
import type { Proposal } from '../cluster/verdict.js';
import {
  ImportServiceService as IMPORT,
  type StartImportRequest,
} from '../generated/etcdmanager/v1/import.js';
import { seal } from '../pki/sealing.js';
import { ManagerError, messageOf } from '../runtime/errors.js';
import { credentialsKeyOf } from '../store/import-credentials.js';
import type { FrontDesk } from './front-desk.js';
import { tlsOf } from './host-import.js';

/** Kubernetes' controllers renew their leases every two seconds. */
const QUIET_MS = 3000;
const DEADLINE_MS = 2 * 60_000;

export function serveImportService(desk: FrontDesk): void {
  desk.serveChange(IMPORT.startImport, (request) => prepareImport(desk, request));
  desk.serveChange(IMPORT.cutOver, async ({ freeze, quietMs, deadlineMs }) => {
    const warnings = await usersOfCopy(desk).catch((error: unknown) => [
      `whether etcd's auth is on in the copy could not be read: ${messageOf(error)}`,
    ]);
    const limits = { quietMs: quietMs || QUIET_MS, limitMs: deadlineMs || DEADLINE_MS };
    return (cluster) => proposeCutover(cluster, { freeze, warnings, ...limits });
  });
  desk.serveChange(IMPORT.abortImport, () => proposeAbort);
  desk.serveChange(IMPORT.forgetSource, () => proposeForget);
}

/** They may have changed since the import's own plan, and one that `--import-from` began has had none. */
async function usersOfCopy(desk: FrontDesk): Promise<string[]> {
  const { etcd } = desk.host();
  const [{ enabled }, client] = [await etcd.auth(), etcd.client()];
  return enabled && client ? [describeClientUsers(await usersOf(client))] : [];
}

async function prepareImport(
  desk: FrontDesk,
  request: StartImportRequest,
): Promise<(cluster: Observation) => Proposal> {
  const { urls, ca, cert, key, prefix, replace } = request;
  const { node, etcd } = desk.host();
  const credentials = { ca, cert, key };
  const caKey = desk.base.certificates.sharedKey();
  if (key && !caKey)
    throw new ManagerError(
      'refused',
      "these daemons use no CA, so the source's key would lie in the store in clear",
      {
        hint: 'drop --insecure or --etcd-insecure, or give the daemons of a new cluster --import-from and --import-key',
      },
    );
  const etcdVersion = node.member.record?.spec.etcdVersion;
  const target = etcdVersion === undefined ? undefined : { tuning: desk.base.options.tuning, etcdVersion };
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
    const proposal = proposeImport(cluster, {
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
