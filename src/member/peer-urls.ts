import type { Membership, MemberUrls } from '../cluster/membership.js';

export function storedPeerUrls(membership: Membership, name: string): string[] {
  return membership.nodes.find((node) => node.name === name)?.urls.peer ?? [];
}

/** The flags' peer URLs, if they have other ports than the other members dial. etcd listens on both until those are told. */
export function nextPeerUrls(
  flags: MemberUrls,
  membership: Membership | undefined,
  name: string,
): string[] | undefined {
  const stored = membership ? storedPeerUrls(membership, name) : [];
  const shape = (urls: string[]): string =>
    urls
      .map((url) => url.replace(/\/\/.*:/, '//:'))
      .sort()
      .join();
  return stored.length === 0 || shape(stored) === shape(flags.peer) ? undefined : flags.peer;
}

/** A member follows its flags to a new host at once, and to a new port only once etcd's member list has that. */
export function currentUrls(flags: MemberUrls, membership: Membership | undefined, name: string): MemberUrls {
  return membership && nextPeerUrls(flags, membership, name)
    ? { ...flags, peer: storedPeerUrls(membership, name) }
    : flags;
}

/**
 * A new cluster's id is a hash of its founders' URLs. One that has moved since it was chosen must
 * start under its old URLs, or it would found a cluster of its own; it is followed afterwards.
 */
export function advertisedPeerUrls(flags: MemberUrls, membership: Membership, name: string): string[] {
  return membership.founding ? storedPeerUrls(membership, name) : currentUrls(flags, membership, name).peer;
}

export function withUrls(membership: Membership, name: string, urls: MemberUrls): Membership {
  return {
    ...membership,
    nodes: membership.nodes.map((node) => (node.name === name ? { name, urls } : node)),
  };
}
