import { listBackupNames } from '../archive/catalog.js';
import { listOf } from '../cluster/phrases.js';
import { parseRecord } from '../cluster/record-format.js';
import type { ClusterRecord, RecordedHost } from '../cluster/record.js';
import { operationStatus } from '../cluster/status.js';
import { ClusterStatus } from '../generated/etcdmanager/v1/status.js';
import { Layout } from '../member/layout.js';
import type { Announcement } from '../options/host-registry.js';
import { withDeadline } from '../runtime/deadline.js';
import { readIfPresent } from '../runtime/durable-file.js';
import { explain, hasCode, type ManagerError } from '../runtime/errors.js';
import { readPause, readSpec } from '../store/control-files.js';
import { readRecord } from '../store/record-object.js';
import type { Context } from './context.js';

const STORE_LIMIT_MS = 4000;

/** The status when the daemon that was asked is down: another daemon's, or else what etcd and the store show. */
export async function statusWithoutDaemon(context: Context, fault: ManagerError): Promise<ClusterStatus> {
  // With --endpoint, the operator has said whom to ask.
  const host = context.options.endpoint.length > 0 ? undefined : await context.host();
  const kept = host && (await recordOnVolume(host));
  let stored = kept ? undefined : await askStore(context);
  const record = kept ?? stored?.record;
  const peers = host && record && (await askPeers(context, host, record));
  if (peers) return peers;

  stored ??= await askStore(context);
  const serving = host && record ? await askEtcds(context, host, record) : [];
  const silence =
    (await context.endpoints()).length > 0 ? `no daemon answers (${fault.message})` : fault.message;
  return ClusterStatus.fromPartial({
    ...stored.status,
    clusterName: record?.clusterName,
    health: serving.length > 0 ? 'degraded' : 'unavailable',
    summary:
      serving.length > 0
        ? `etcd serves on ${listOf(serving)}, but ${silence}`
        : `${silence}. etcd itself may still be serving`,
    members: record?.voters.map(({ name }) => {
      const healthy = serving.includes(name);
      return { name, role: 'voter', healthy, state: healthy ? 'serving' : 'unknown' };
    }),
    operation: operationStatus({ record, daemons: [] }),
    epoch: record?.epoch,
    term: record?.term,
    advice: [
      fault.hint ??
        'check that the daemon runs and that the certificates are its own, or ask another with --endpoint',
      ...(stored.status.store ? [] : ['give --backup-store to see what the store knows']),
    ],
  });
}

/** It needs no store. A volume that is not there or cannot be read leaves that to the store's copy. */
async function recordOnVolume({ dataDir }: Announcement): Promise<ClusterRecord | undefined> {
  if (!dataDir) return undefined;
  const { recordFile } = new Layout(dataDir);
  return readIfPresent(recordFile)
    .then((bytes) => bytes && parseRecord(bytes.toString(), recordFile))
    .catch(() => undefined);
}

async function askPeers(
  context: Context,
  host: Announcement,
  { hosts = [] }: ClusterRecord,
): Promise<ClusterStatus | undefined> {
  const others = hosts.filter(({ endpoint }) => endpoint !== host.endpoint);
  const daemons = await Promise.all(others.map(({ endpoint }) => context.connect(endpoint)));
  const answers = daemons.map(async (daemon) => {
    const status = await daemon.status();
    if (status.clusterName !== host.clusterName || status.members.length === 0)
      throw new Error('it knows nothing of this cluster');
    const { endpoint } = daemon.channel;
    // A command that is typed here would go to the daemon that is down.
    const command = `\`etcd-manager-ctl --endpoint ${endpoint}${host.insecure ? ' --insecure' : ''} `;
    return {
      ...status,
      warnings: [`this host's daemon does not answer, so ${endpoint} was asked`, ...status.warnings],
      advice: status.advice.map((line) => line.replaceAll('`etcd-manager-ctl ', command)),
    };
  });
  return Promise.any(answers)
    .catch(() => undefined)
    .finally(() => daemons.forEach((daemon) => daemon.close()));
}

/** The members whose etcd serves. It outlives its daemon. */
async function askEtcds(
  context: Context,
  { etcdInsecure }: Announcement,
  { hosts = [], etcdClusterId }: ClusterRecord,
): Promise<string[]> {
  if (etcdClusterId === undefined) return [];
  const [{ servesAt }, { issueClientCertificate }] = await Promise.all([
    import('../member/remote-member.js'),
    import('../pki/client-certificate.js'),
  ]);
  const request = { role: 'etcd-client', commonName: 'root', validityMs: 60_000 } as const;
  const credentials = etcdInsecure
    ? undefined
    : await issueClientCertificate({ ...request, pkiDir: await context.pkiDir() }).catch(() => undefined);
  const ask = async (host: RecordedHost): Promise<string[]> =>
    (await servesAt(host, etcdClusterId, { etcdClient: () => credentials })) ? [host.name] : [];
  return (await Promise.all(hosts.map(ask))).flat();
}

async function askStore(
  context: Context,
): Promise<{ record?: ClusterRecord | undefined; status: Partial<ClusterStatus> }> {
  const url = await context.knownStoreUrl();
  if (!url) return { status: {} };
  try {
    const store = await context.store();
    const [stored, spec, paused, backups] = await withDeadline(
      STORE_LIMIT_MS,
      undefined,
      (signal) =>
        Promise.all([
          readRecord(store, { signal }),
          readSpec(store, { signal }),
          readPause(store, { signal }),
          listBackupNames(store, { signal }),
        ]),
      'the store did not answer',
    );
    const record = stored?.record;
    const warnings = [
      record
        ? `the store's record was last written by ${record.leader}`
        : 'the store holds no record of a cluster',
      backups.length > 0 ? `the store's last backup is ${backups.at(-1)}` : 'the store holds no backup',
    ];
    const { store: state } = ClusterStatus.fromPartial({ store: { url, reachable: true } });
    const wanted = { spec: spec ?? record?.spec, paused: paused ?? record?.paused ?? false };
    return { record, status: { ...wanted, store: state, warnings } };
  } catch (error) {
    if (hasCode(error, 'usage')) throw error;
    return { status: { store: ClusterStatus.fromPartial({ store: { url, error: explain(error) } }).store } };
  }
}
