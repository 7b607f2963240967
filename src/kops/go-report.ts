import type { Report } from '../cluster/report.js';
import { EtcdClient } from '../etcd/client.js';
import { EtcdManagerServiceService as MANAGER } from '../generated/kops/manager.js';
import { probeEtcd } from '../member/probe.js';
import { urlsOf } from '../member/state-file.js';
import { endpointOf, urlHost } from '../network/discovery.js';
import type { Credentials } from '../pki/pem.js';
import type { Clock } from '../runtime/clock.js';
import { ManagerError } from '../runtime/errors.js';
import { CALL_MS, type Link } from './link.js';

export interface GoReportOptions {
  link: Link;
  etcdCredentials: () => Credentials | undefined;
  clock: Clock;
}

/** Status shows this where it shows the release of a daemon of ours. */
const DAEMON_VERSION = 'kops';

/** A Go daemon's host in the shape of our reports, from GetInfo and from its etcd. It is for status alone. */
export async function reportOfGoDaemon(name: string, options: GoReportOptions): Promise<Report> {
  const { link, etcdCredentials, clock } = options;
  const { nodeConfiguration, etcdState, diskEmpty } = await link.call(name, MANAGER.getInfo, {}, CALL_MS);
  const address = link.book.addressOf(name);
  if (!nodeConfiguration || !address) throw new ManagerError('failed', 'it does not describe its member');
  const urls = urlsOf(nodeConfiguration);
  const process = { phase: 'running', failures: 0, removed: false, settingsStale: false } as const;

  // The host in the URL may be a name that leads to any member.
  const [advertised] = etcdState?.cluster ? urls[etcdState.quarantined ? 'quarantine' : 'client'] : [];
  const url = advertised?.replace(/\/\/.*:/, `//${urlHost(address.host)}:`);
  const credentials = url?.startsWith('https:') ? etcdCredentials() : undefined;
  const client = url
    ? new EtcdClient({ url, tls: credentials && { ...credentials, serverName: name } })
    : undefined;
  const probe = await probeEtcd({ client: () => client, state: () => process }).finally(() =>
    client?.close(),
  );

  return {
    name,
    incarnation: '',
    wallMs: clock.wallMs(),
    urls,
    disk: etcdState?.cluster
      ? {
          holds: 'member',
          diskId: '',
          token: etcdState.cluster.clusterToken,
          etcdVersion: etcdState.etcdVersion,
          quarantined: etcdState.quarantined,
          cloned: false,
        }
      : { holds: 'nothing', diskId: '', pristine: diskEmpty },
    process,
    probe,
    busy: false,
    jobs: [],
    host: {
      endpoint: endpointOf(address),
      daemonVersion: DAEMON_VERSION,
      etcdVersions: [],
      certificates: [],
      warnings: [],
    },
  };
}
