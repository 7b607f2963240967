import type { Registry } from '../registry.js';
import { crdNameOf, CRDS, holdsObjects } from '../resources.js';
import type { Candidate } from './candidate.js';
import { volumeOf } from './warnings.js';

const WORKLOADS = [
  'pods',
  'replicasets',
  'controllers',
  'deployments',
  'statefulsets',
  'daemonsets',
  'jobs',
  'cronjobs',
];
/** Above the length of any chain of owners. */
const HIDDEN_DEPTH = 1e6;

/** What a controller would make afresh, if it found it missing, comes before what sets that controller off. */
function rankOf({ folder }: Candidate): number {
  const first = [CRDS, 'namespaces', 'serviceaccounts'].indexOf(folder);
  return first >= 0 ? first : WORKLOADS.includes(folder) ? 4 : crdNameOf(folder) ? 5 : 3;
}

/**
 * Groups, in the order of writing, each with its owners first. A dependent that comes before its owner is collected, and
 * one that comes later may find that its controller has made another. So a group is written at once where it fits.
 */
export function inGroups(created: Candidate[], registry: Registry): Candidate[][] {
  const byKey = new Map(created.map((candidate) => [registry.keyOf(candidate), candidate]));
  const ownersOf = ({ owners }: Candidate): Candidate[] =>
    owners.flatMap(({ place }) => (place && byKey.get(registry.keyOf(place))) ?? []);
  const isHidden = (candidate: Candidate): boolean =>
    candidate.encryption !== undefined && !holdsObjects(candidate);

  const groups = new Map(created.map((candidate) => [candidate, [candidate]]));
  const join = (a: Candidate, b: Candidate | undefined): void => {
    const [small = [], large = []] = [groups.get(a), b && groups.get(b)].sort(
      (x, y) => (x?.length ?? 0) - (y?.length ?? 0),
    );
    if (!b || small === large) return;
    for (const member of small) groups.set(member, large).get(member)?.push(member);
  };
  // Any object may own an encrypted one, and custom resources mostly do.
  const hidden = created.find(isHidden);
  for (const candidate of created) {
    const { folder, namespace, name } = candidate;
    for (const owner of ownersOf(candidate))
      if (holdsObjects(candidate) || !holdsObjects(owner)) join(candidate, owner);
    const partner =
      folder === 'serviceaccounts' && name === 'default'
        ? { folder: 'namespaces', namespace: '', name: namespace }
        : volumeOf(candidate);
    if (partner) join(candidate, byKey.get(registry.keyOf(partner)));
    else if (isHidden(candidate) || crdNameOf(folder)) join(candidate, hidden);
  }

  const depths = new Map<Candidate, number>();
  const depthOf = (candidate: Candidate): number => {
    if (!depths.has(candidate)) {
      const isData = candidate.folder === 'secrets' || candidate.folder === 'configmaps';
      const own = isHidden(candidate) ? HIDDEN_DEPTH * (isData ? 2 : 1) : 0;
      // Set first, which ends a ring of owners.
      depths.set(candidate, own);
      depths.set(candidate, Math.max(own, ...ownersOf(candidate).map((owner) => depthOf(owner) + 1)));
    }
    return depths.get(candidate) ?? 0;
  };
  const placeOf = (group: Candidate[]): number => {
    const first = group.filter(holdsObjects);
    if (first.length > 0) return first.reduce((lowest, each) => Math.min(lowest, rankOf(each)), Infinity);
    return group.reduce((highest, each) => Math.max(highest, isHidden(each) ? 6 : rankOf(each)), 0);
  };
  return [...new Set(groups.values())]
    .map((group) => ({ place: placeOf(group), group }))
    .sort((a, b) => a.place - b.place)
    .map(({ group }) => group.sort((a, b) => depthOf(a) - depthOf(b) || rankOf(a) - rankOf(b)));
}
