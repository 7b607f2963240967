import type { RecordedHost } from '../cluster/record.js';
import { EtcdClient } from '../etcd/client.js';
import type { DaemonCertificates } from '../pki/daemon-certificates.js';

type Certificates = Pick<DaemonCertificates, 'etcdClient'>;

const CALL = { timeoutMs: 1500 };

/** Whether the etcd on a recorded host is part of a quorum of that cluster. It is asked itself, since it outlives its daemon. */
export function servesAt(
  host: RecordedHost,
  clusterId: bigint,
  certificates: Certificates,
): Promise<boolean> {
  return ask(
    host,
    certificates,
    async (client) =>
      (await client.status(CALL)).clusterId === clusterId && (await client.linearizableRevision(CALL)) > 0n,
  );
}

/** Whether it answers as that host's member, with a quorum or without. Members may have swapped addresses. */
export function answersAt(
  host: RecordedHost,
  clusterId: bigint,
  certificates: Certificates,
): Promise<boolean> {
  return ask(host, certificates, async (client) => {
    const [status, members] = await Promise.all([client.status(CALL), client.members(CALL)]);
    const own = members.find(({ id }) => id === status.memberId);
    return status.clusterId === clusterId && own?.name === host.name;
  });
}

async function ask(
  { name, endpoint, clientUrl }: RecordedHost,
  certificates: Certificates,
  question: (client: EtcdClient) => Promise<boolean>,
): Promise<boolean> {
  let client: EtcdClient | undefined;
  try {
    // On a copy of the cluster, the name in the URL resolves to the copy.
    const { protocol, port } = new URL(clientUrl);
    const url = `${protocol}//${endpoint.replace(/\d+$/, port)}`;
    const credentials = protocol === 'https:' ? certificates.etcdClient() : undefined;
    client = new EtcdClient({ url, tls: credentials && { ...credentials, serverName: name } });
    return await question(client);
  } catch {
    return false;
  } finally {
    client?.close();
  }
}
