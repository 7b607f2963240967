import type { Objects, StoredObject } from '../objects.js';
import { BUILT_IN, CRDS, customResource, ENDPOINTS, SERVICES } from '../resources.js';
import { metadataOf } from '../stored-value.js';
import { candidateOf, ownerReferencesOf, type Candidate } from './candidate.js';

export interface Gathered {
  /** What went with the first, by key. */
  candidates: Map<string, Candidate>;
  /** Encrypted objects nearby that may have gone with it too. Their owners cannot be seen. */
  unseen: Candidate[];
}

/** What a deletion takes with it: all in a namespace, a CRD's objects, and whatever any of these owned. */
export async function gather(then: Objects, first: StoredObject): Promise<Gathered> {
  const resources = [...BUILT_IN, ...(await then.customResources())];
  const isNamespace = first.folder === 'namespaces';
  const members: Candidate[] = [candidateOf(first, resources)];
  const dependents = new Map<string, Candidate[]>();
  const unseen: Candidate[] = [];

  // An object in a namespace owns nothing outside it.
  const namespace = isNamespace ? first.name : first.namespace;
  for (const folder of await then.folders()) {
    const isClusterWide =
      isNamespace && resources.find((each) => each.folder === folder)?.namespaced === false;
    for await (const object of then.list(folder, isClusterWide ? '' : namespace)) {
      const metadata = metadataOf(object.value);
      const isMember = isNamespace && !isClusterWide;
      if (!isMember && metadata && ownerReferencesOf(folder, metadata).length === 0) continue;
      const candidate = candidateOf(object, resources, metadata);
      if (isMember) members.push(candidate);
      else if (candidate.encryption && !isNamespace) unseen.push(candidate);
      for (const { uid } of isMember ? [] : candidate.owners)
        (dependents.get(uid) ?? dependents.set(uid, []).get(uid))?.push(candidate);
    }
  }

  const candidates = new Map<string, Candidate>();
  // It grows while it is walked.
  for (const member of members) {
    const key = then.registry.keyOf(member);
    if (candidates.has(key)) continue;
    candidates.set(key, member);
    for (const dependent of dependents.get(member.uid) ?? []) members.push(dependent);
    // kube-apiserver deletes these with their Service, though they name no owner.
    const endpoints = member.folder === SERVICES && (await then.get({ ...member, folder: ENDPOINTS }));
    if (endpoints) members.push(candidateOf(endpoints, resources));
    if (member.folder !== CRDS) continue;
    for await (const object of then.list(customResource(member.name, undefined).folder))
      members.push(candidateOf(object, resources));
  }
  return { candidates, unseen: unseen.filter((each) => !candidates.has(then.registry.keyOf(each))) };
}
