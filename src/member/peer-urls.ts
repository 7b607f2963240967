import type { Membership, MemberUrls } from '../cluster/membership.js';

export function storedPeerUrls(membership: Membership, name: string): string[] {
  return membership.nodes.find((node) => node.name === name)?.urls.peer ?? [];
}

/**
 * A member follows its flags to a new host. It keeps the scheme and port that it joined with, because
 * the others dial those, and changing them on every host at once would leave nobody to tell.
 */
export function currentUrls(flags: MemberUrls, membership: Membership | undefined, name: string): MemberUrls {
  const stored = membership ? storedPeerUrls(membership, name) : [];
  const shape = (urls: string[]): string => urls.map((url) => url.replace(/\/\/.*:/, '//:')).join();
  return stored.length === 0 || shape(stored) === shape(flags.peer) ? flags : { ...flags, peer: stored };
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
