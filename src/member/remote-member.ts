import type { RecordedHost } from '../cluster/record.js';
import { EtcdClient } from '../etcd/client.js';
import type { DaemonCertificates } from '../pki/daemon-certificates.js';

const CALL = { timeoutMs: 1500 };

/** Whether the etcd on a recorded host is part of a quorum of that cluster. It is asked itself, since it outlives its daemon. */
export async function servesAt(
  { name, endpoint, clientUrl }: RecordedHost,
  clusterId: bigint,
  certificates: Pick<DaemonCertificates, 'etcdClient'>,
): Promise<boolean> {
  let client: EtcdClient | undefined;
  try {
    // On a copy of the cluster, the name in the URL resolves to the copy.
    const { protocol, port } = new URL(clientUrl);
    const url = `${protocol}//${endpoint.replace(/\d+$/, port)}`;
    const credentials = protocol === 'https:' ? certificates.etcdClient() : undefined;
    client = new EtcdClient({ url, tls: credentials && { ...credentials, serverName: name } });
    return (
      (await client.status(CALL)).clusterId === clusterId && (await client.linearizableRevision(CALL)) > 0n
    );
  } catch {
    return false;
  } finally {
    client?.close();
  }
}
