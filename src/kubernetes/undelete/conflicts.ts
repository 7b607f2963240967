import { listOf } from '../../cluster/phrases.js';
import { listAt, textAt } from '../json.js';
import { crdNameOf, CRDS, resourceName, SERVICES } from '../resources.js';
import { describeKey } from '../stored-value.js';
import type { Candidate } from './candidate.js';
import { addressesOf, keyIdOf, NO_KEY, type Present } from './present.js';

// Writes to etcd pass no admission, so these rules stand in for it. Each answers in words that follow an object's label.

/** Why it would do harm to create this object, if it would. */
export async function conflictOf(
  candidate: Candidate,
  present: Present,
  vouchedKeys: string[],
): Promise<string | undefined> {
  if (candidate.damage) return candidate.damage;
  if (candidate.wasTerminating) return 'was already being deleted at that moment. Give an earlier --at';
  return (
    (await unknownKey(candidate, present, vouchedKeys)) ??
    (await droppedVersion(candidate, present)) ??
    (await takenAddress(candidate, present)) ??
    (await deletedDisk(candidate, present))
  );
}

/** One value that kube-apiserver cannot decrypt fails every list of its resource. */
async function unknownKey(
  { folder, encryption }: Candidate,
  present: Present,
  vouchedKeys: string[],
): Promise<string | undefined> {
  const name = encryption?.name ?? NO_KEY;
  if (vouchedKeys.includes(name)) return undefined;
  const inUse = await present.keysInUse(folder);
  if (inUse.has(keyIdOf(encryption)) || (!encryption && inUse.size === 0)) return undefined;
  const resource = resourceName(folder);
  const problem = encryption
    ? `is encrypted with ${describeKey(encryption)}, which none of the cluster's ${resource} uses now`
    : `is not encrypted, and all of the cluster's ${resource} now are`;
  return `${problem}. If kube-apiserver cannot read it, listing any ${resource} fails. If its EncryptionConfiguration still has ${name} for them, add --encryption-key ${name}`;
}

/** That too fails every list. */
async function droppedVersion(
  { folder, apiVersion }: Candidate,
  present: Present,
): Promise<string | undefined> {
  const name = crdNameOf(folder);
  const crd = name && apiVersion ? await present.get({ folder: CRDS, namespace: '', name }) : undefined;
  const versions = listAt(crd?.spec, 'versions').map((version) => textAt(version, 'name'));
  if (versions.length === 0 || versions.some((version) => apiVersion.endsWith(`/${version}`)))
    return undefined;
  return `is stored as ${apiVersion}, which its CRD no longer has`;
}

async function takenAddress({ folder, spec }: Candidate, present: Present): Promise<string | undefined> {
  if (folder !== SERVICES) return undefined;
  const holders = await present.addressHolders();
  const taken = addressesOf(spec).flatMap((address) => {
    const others = holders.get(address);
    return others ? `${address}, which ${listOf(others)} has now` : [];
  });
  if (taken.length === 0) return undefined;
  return `had ${taken.join(', and ')}. Create it again from \`k8s get --at\`, without that address`;
}

/** If the disk is still there, a volume that came back without its claim would have it deleted. */
async function deletedDisk({ folder, spec }: Candidate, present: Present): Promise<string | undefined> {
  const uid = textAt(spec, 'claimRef', 'uid');
  if (folder !== 'persistentvolumes' || !uid || isRetained(spec)) return undefined;
  const [namespace, name] = [textAt(spec, 'claimRef', 'namespace'), textAt(spec, 'claimRef', 'name')];
  const claim = await present.get({ folder: 'persistentvolumeclaims', namespace, name });
  if (claim?.uid === uid && !claim.isTerminating) return undefined;
  return `had the reclaim policy ${textAt(spec, 'persistentVolumeReclaimPolicy')}, so its data went with its claim`;
}

export function isRetained(volumeSpec: Candidate['spec']): boolean {
  return textAt(volumeSpec, 'persistentVolumeReclaimPolicy') === 'Retain';
}
