import { membershipSchema, type Membership, type MemberUrls } from '../cluster/membership.js';
import { EtcdState, type EtcdNode } from '../generated/kops/state.js';
import { ManagerError } from '../runtime/errors.js';

export function urlsOf(node: EtcdNode): MemberUrls {
  return { peer: node.peerUrls, client: node.clientUrls, quarantine: node.quarantinedClientUrls };
}

/** kOps' `state` file. Zero bytes are a valid state: not a member. */
export function decodeState(bytes: Buffer, file: string): Membership | undefined {
  try {
    const { cluster, etcdVersion, newCluster, quarantined } = EtcdState.decode(bytes);
    if (!cluster) return undefined;
    return membershipSchema.parse({
      token: cluster.clusterToken,
      etcdVersion,
      founding: newCluster,
      quarantined,
      nodes: cluster.nodes.map((node) => ({ name: node.name, urls: urlsOf(node) })),
    });
  } catch (cause) {
    throw new ManagerError('damaged', `${file} is not a readable state file`, {
      hint: 'put the file back; or, while the other members serve, move it and data/ off the volume to have this member replaced',
      cause,
    });
  }
}

export function encodeState(membership: Membership | undefined): Buffer {
  if (!membership) return Buffer.alloc(0);
  const nodes = membership.nodes.map(({ name, urls }) => ({
    name,
    peerUrls: urls.peer,
    clientUrls: urls.client,
    quarantinedClientUrls: urls.quarantine,
    tlsEnabled: urls.peer.some((url) => url.startsWith('https:')),
  }));
  const state = {
    newCluster: membership.founding,
    cluster: { desiredClusterSize: 0, clusterToken: membership.token, nodes },
    etcdVersion: membership.etcdVersion,
    quarantined: membership.quarantined,
  };
  return Buffer.from(EtcdState.encode(state).finish());
}
