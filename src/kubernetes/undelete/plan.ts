import { listOf } from '../../cluster/phrases.js';
import { ManagerError, refused } from '../../runtime/errors.js';
import { valueAt } from '../json.js';
import type { Objects } from '../objects.js';
import type { ObjectPlace } from '../registry.js';
import { BUILT_IN, crdNameOf, CRDS, describePlace, ENDPOINTS, holdsObjects, SERVICES } from '../resources.js';
import { candidateOf, type Candidate, type Owner } from './candidate.js';
import { conflictOf, isRetained } from './conflicts.js';
import { gather } from './gather.js';
import { inGroups } from './order.js';
import { Present } from './present.js';
import { someOf, volumeOf, warningsOf } from './warnings.js';

export interface UndeleteWish {
  place: ObjectPlace;
  /** The encryption keys that the operator says kube-apiserver still has. */
  vouchedKeys: string[];
}

export interface UndeletePlan {
  /** The object that was asked for. */
  first: Candidate;
  /** What to create, in order. Each group is best written in one transaction. */
  groups: Candidate[][];
  /** The cluster has an object of that name, which stays. */
  existing: Candidate[];
  /** Left to the controllers. */
  remade: Candidate[];
  /** What stays deleted, and why. */
  conflicts: string[];
  warnings: string[];
}

type Fate = 'create' | 'exists' | 'remade' | { conflict: string };

/** Decides what to create, from the moment before a deletion and the running cluster. It writes nothing. */
export async function planUndelete(
  { then, live, moment }: { then: Objects; live: Objects; moment: string },
  { place, vouchedKeys }: UndeleteWish,
): Promise<UndeletePlan> {
  const stored = await then.get(place);
  if (!stored) {
    throw new ManagerError('not-found', `${moment} has no ${describePlace(place)}`, {
      hint: '`etcd-manager-ctl k8s history` shows when it was there; give such a moment as --at',
    });
  }
  const present = new Present(live);
  const { candidates, unseen } = await gather(then, stored);
  const all = [...candidates.values()];
  const [first = candidateOf(stored, [])] = all;
  await refuseIfPresent(first, present);

  const judge = new Judge(then, present, candidates, vouchedKeys);
  refuseUnlessCreatable(first, await judge.fateOf(first));
  const plan: UndeletePlan = { first, groups: [], existing: [], remade: [], conflicts: [], warnings: [] };
  const created: Candidate[] = [];
  // The judge adds the CRDs and volumes that these turn out to need.
  for (const candidate of candidates.values()) {
    const fate = await judge.fateOf(candidate);
    if (typeof fate === 'object') plan.conflicts.push(`${candidate.label} ${fate.conflict}`);
    else ({ create: created, exists: plan.existing, remade: plan.remade })[fate].push(candidate);
  }
  plan.groups = inGroups(created, then.registry);
  plan.warnings = await warningsOf(created, present);
  const now = holdsObjects(first) ? undefined : await live.get(place);
  if (now && !now.value.equals(stored.value)) {
    // With no UID to go by, one that was made again in its place must not pass for the old one.
    if (created.length === 0 && !(first.uid && (await present.get(place))?.uid)) throw hiddenOther(first);
    plan.warnings.push(
      `${first.label} has changed since, and stays as it is now. \`k8s get --at\` prints it as it was`,
    );
  }

  for (const { label } of created.filter((each) => each.folder === CRDS && !all.includes(each))) {
    plan.warnings.push(
      `${label} comes back too, since it was deleted. To get all of its objects, undelete it as well`,
    );
  }
  const missing: string[] = [];
  for (const each of unseen) if (!each.isRemade && !(await present.has(each))) missing.push(each.label);
  if (missing.length > 0) {
    plan.warnings.push(
      `${someOf(missing)} went missing too, but an encrypted object does not show its owner. Undelete each that you need`,
    );
  }
  return plan;
}

async function refuseIfPresent({ label, uid, ...place }: Candidate, present: Present): Promise<void> {
  const found = await present.get(place);
  if (found?.isTerminating) throw stillTerminating(label);
  // Something may have made an empty one in its place, and what it held can come back all the same.
  if (!found?.uid || !uid || found.uid === uid || holdsObjects(place)) return;
  throw refused(
    `there is another ${label} now, and nothing is overwritten`,
    'read the old one with `etcd-manager-ctl k8s get --at`, or delete the new one and give --at',
  );
}

function hiddenOther({ label }: Candidate): ManagerError {
  return refused(
    `${label} exists with another value, and nothing is overwritten`,
    'to get the old one, delete the present one and give --at',
  );
}

export function stillTerminating(label: string): ManagerError {
  return refused(
    `${label} is still terminating, and what came back would be deleted again`,
    'wait until it is gone. If it is stuck, `kubectl describe` shows what it waits for',
  );
}

function refuseUnlessCreatable({ label, owners }: Candidate, fate: Fate): void {
  if (typeof fate === 'object') throw refused(`${label} ${fate.conflict}`, 'nothing was changed');
  if (fate !== 'remade') return;
  throw refused(
    `${label} is left to its controller, or would have expired`,
    owners[0]
      ? `it belonged to ${owners[0].label}; if that is gone too, undelete what it came from`
      : '`etcd-manager-ctl k8s get --at` shows it as it was',
  );
}

/** An object's fate depends on those of its namespace, its CRD and its owners. */
class Judge {
  readonly #fates = new Map<Candidate, Fate>();

  constructor(
    private readonly then: Objects,
    private readonly present: Present,
    private readonly candidates: Map<string, Candidate>,
    private readonly vouchedKeys: string[],
  ) {}

  async fateOf(candidate: Candidate): Promise<Fate> {
    let fate = this.#fates.get(candidate);
    if (fate) return fate;
    // Set first, which ends a ring of owners.
    this.#fates.set(candidate, 'create');
    this.#fates.set(candidate, (fate = await this.#decide(candidate)));
    return fate;
  }

  async #decide(candidate: Candidate): Promise<Fate> {
    if (await this.present.has(candidate)) return 'exists';
    if (await this.#isRemade(candidate)) return 'remade';
    const { folder, namespace } = candidate;
    const home = { folder: 'namespaces', namespace: '', name: namespace };
    if (namespace && !(await this.#willExist(home))) {
      const state = (await this.present.has(home)) ? 'terminating. Once it is gone, run' : 'gone. Run';
      return { conflict: `needs its namespace, which is ${state} \`k8s undelete namespace ${namespace}\`` };
    }
    const orphaned = await this.#orphaned(candidate.owners);
    if (orphaned) return orphaned;
    const conflict = await conflictOf(candidate, this.present, this.vouchedKeys);
    if (conflict) return { conflict };

    const crdName = crdNameOf(folder);
    if (crdName) {
      const crd = { folder: CRDS, namespace: '', name: crdName };
      await this.#alsoBringBack(crd, () => true);
      // An aggregated API server may keep its objects here, with no CRD.
      const hadCrd = (await this.then.customResources()).some((each) => each.folder === folder);
      if (hadCrd && !(await this.#willExist(crd)))
        return { conflict: `needs ${describePlace(crd)}, which is terminating or cannot come back` };
    }
    const volume = volumeOf(candidate);
    if (volume) await this.#alsoBringBack(volume, ({ spec }) => isRetained(spec));
    return 'create';
  }

  async #isRemade({ isRemade, folder, namespace, name, owners }: Candidate): Promise<boolean> {
    if (folder === ENDPOINTS) {
      const service = { folder: SERVICES, namespace, name };
      const spec = (this.#find(service) ?? (await this.present.get(service)))?.spec;
      return valueAt(spec, 'selector') !== undefined;
    }
    // A paused Deployment makes no ReplicaSet.
    return (
      isRemade && !(folder === 'replicasets' && owners.some(({ place }) => this.#find(place)?.spec.paused))
    );
  }

  /** The garbage collector deletes an object once none of its owners exists with the UID that it names. */
  async #orphaned(owners: Owner[]): Promise<Fate | undefined> {
    let isOwnerRemade = false;
    for (const { place, uid } of owners) {
      if (!place || (await this.#willExist(place, uid))) return undefined;
      const owner = this.#find(place);
      isOwnerRemade ||= owner !== undefined && (await this.#isRemade(owner));
    }
    if (owners.length === 0) return undefined;
    if (isOwnerRemade) return 'remade';
    const labels = listOf(owners.map(({ label }) => label));
    return {
      conflict: `belonged to ${labels}, which is gone or has been replaced, so Kubernetes would delete it again`,
    };
  }

  async #willExist(place: ObjectPlace, uid?: string): Promise<boolean> {
    const isIt = (other: string): boolean => !uid || !other || other === uid;
    const candidate = this.#find(place);
    if (candidate && (await this.fateOf(candidate)) === 'create') return isIt(candidate.uid);
    const found = await this.present.get(place);
    return found !== undefined && !found.isTerminating && isIt(found.uid);
  }

  async #alsoBringBack(place: ObjectPlace, isWanted: (candidate: Candidate) => boolean): Promise<void> {
    if (this.#find(place) || (await this.present.has(place))) return;
    const stored = await this.then.get(place);
    const candidate = stored && candidateOf(stored, [...BUILT_IN, ...(await this.then.customResources())]);
    if (candidate && isWanted(candidate)) this.candidates.set(this.then.registry.keyOf(place), candidate);
  }

  #find(place: ObjectPlace | undefined): Candidate | undefined {
    return place && this.candidates.get(this.then.registry.keyOf(place));
  }
}
