import { listOf } from '../../cluster/phrases.js';
import { textAt } from '../json.js';
import type { ObjectPlace } from '../registry.js';
import { SERVICES } from '../resources.js';
import type { Candidate } from './candidate.js';
import { isRetained } from './conflicts.js';
import { addressesOf, type Present } from './present.js';

const NAMED = 5;

/** A few by name, and how many more. */
export function someOf(labels: string[]): string {
  return listOf(
    labels.length > NAMED + 1 ? [...labels.slice(0, NAMED), `${labels.length - NAMED} more`] : labels,
  );
}

export interface Named {
  count: number;
  names: string[];
}

export function firstOf(names: string[], limit: number): Named {
  return { count: names.length, names: names.slice(0, limit) };
}

export function volumeOf({ folder, spec }: Candidate): ObjectPlace | undefined {
  const name = folder === 'persistentvolumeclaims' && textAt(spec, 'volumeName');
  return name ? { folder: 'persistentvolumes', namespace: '', name } : undefined;
}

/** What will not be as it was, for the objects that are created. */
export async function warningsOf(created: Candidate[], present: Present): Promise<string[]> {
  const about = (applies: (candidate: Candidate) => boolean, text: string): string[] => {
    const labels = created.filter(applies).map(({ label }) => label);
    return labels.length > 0 ? [`${someOf(labels)}: ${text}`] : [];
  };
  const volumes = new Set(
    created.flatMap(({ folder, name }) => (folder === 'persistentvolumes' ? name : [])),
  );
  const claims: string[] = [];
  for (const claim of created) {
    const place = volumeOf(claim);
    const problem = place && !volumes.has(place.name) && (await volumeProblem(claim, place, present));
    if (problem) claims.push(`${claim.label}: its volume ${place.name} ${problem}`);
  }
  return [
    ...claims,
    ...about(
      ({ folder }) => folder === 'persistentvolumes',
      'only the object comes back. Check that its disk still exists',
    ),
    ...about(
      ({ folder, spec }) =>
        folder === SERVICES && addressesOf(spec).some((each) => each.startsWith('node port')),
      'kube-apiserver takes up to three minutes to reserve a node port again. Until then, create no Service that needs one',
    ),
    ...about(
      ({ folder, spec }) => folder === SERVICES && spec.type === 'LoadBalancer',
      'the load balancer is made again, and may get another address',
    ),
    ...about(
      ({ folder, isFinished }) => folder === 'jobs' && !isFinished,
      'it had not finished, and runs again',
    ),
    ...about(
      ({ folder }) => folder === 'pods',
      'it has no controller, and its containers start again on the node that it had',
    ),
    ...about(
      ({ folder, encryption }) => encryption !== undefined && folder !== 'secrets' && folder !== 'configmaps',
      'it is encrypted, so its owners, addresses and volumes could not be checked',
    ),
  ];
}

/** The claim comes back all the same. Without it, a StatefulSet would start on a new and empty volume, unasked. */
async function volumeProblem(
  claim: Candidate,
  place: ObjectPlace,
  present: Present,
): Promise<string | undefined> {
  const lost =
    'The claim will be Lost, and its Pods will wait. Delete it to start again with an empty volume';
  const volume = await present.get(place);
  if (!volume || volume.isTerminating) return `is gone. ${lost}`;
  const holder = textAt(volume.spec, 'claimRef', 'uid');
  if (!holder) return undefined;
  if (holder !== claim.uid) return `now belongs to another claim. ${lost}`;
  return isRetained(volume.spec)
    ? undefined
    : 'was not retained, so its data may be deleted already or at any moment';
}
