import { ManagerError } from '../../runtime/errors.js';
import { listAt, objectAt, textAt, valueAt, type Json, type JsonObject } from '../json.js';
import type { StoredObject } from '../objects.js';
import type { ObjectPlace } from '../registry.js';
import { describePlace, ENDPOINTS, groupOf, SERVICES, type Resource } from '../resources.js';
import { attempt, decodeObject, encryptionKeyOf, metadataOf, type EncryptionKey } from '../stored-value.js';

/** What planning needs of a deleted object. Its value is not held, since a namespace can be large. */
export interface Candidate extends ObjectPlace {
  label: string;
  /** Empty, like the rest, where the value is encrypted. */
  uid: string;
  apiVersion: string;
  owners: Owner[];
  wasTerminating: boolean;
  /** A controller makes another in its place, or it would have expired by now. */
  isRemade: boolean;
  encryption: EncryptionKey | undefined;
  /** In words that follow its label. */
  damage: string | undefined;
  /** Only for the kinds that a rule looks into. */
  spec: JsonObject;
  /** A Job that had ended. */
  isFinished: boolean;
}

export interface Owner {
  /** Undefined for a kind that is not stored here, such as an aggregated API's. */
  place: ObjectPlace | undefined;
  uid: string;
  label: string;
}

const WITH_SPEC = [SERVICES, 'persistentvolumeclaims', 'persistentvolumes', 'deployments'];
const ALWAYS_REMADE = ['events', 'leases', 'ipaddresses', 'volumeattachments'];
const REMADE_BY_THEIR_CONTROLLER = ['pods', 'replicasets', 'controllerrevisions', 'endpointslices'];
const ENDPOINT_CONTROLLERS = /^endpointslice(mirroring)?-controller\.k8s\.io$/;

/** A guess from the key alone, which is all that the journal has of a delete. */
export function isOftenRemade(folder: string): boolean {
  return [...ALWAYS_REMADE, ...REMADE_BY_THEIR_CONTROLLER, ENDPOINTS, 'jobs'].includes(folder);
}

/** A token Secret has no reference to its ServiceAccount, but is deleted without it all the same. */
export function ownerReferencesOf(folder: string, metadata: JsonObject | undefined): Json[] {
  const [name, uid] = ['name', 'uid'].map((part) =>
    textAt(metadata, 'annotations', `kubernetes.io/service-account.${part}`),
  );
  const account = folder === 'secrets' &&
    name &&
    uid && { apiVersion: 'v1', kind: 'ServiceAccount', name, uid };
  return [...listAt(metadata, 'ownerReferences'), ...(account ? [account] : [])];
}

export function candidateOf(
  { folder, namespace, name, value, lease }: StoredObject,
  resources: Resource[],
  metadata = metadataOf(value),
): Candidate {
  const references = ownerReferencesOf(folder, metadata);
  const controller = references.find((reference) => valueAt(reference, 'controller') === true);
  const isRemade =
    lease !== 0n ||
    ALWAYS_REMADE.includes(folder) ||
    // One that cannot be read is far more likely to have a controller than not.
    (REMADE_BY_THEIR_CONTROLLER.includes(folder) && (controller !== undefined || !metadata)) ||
    (folder === 'jobs' && textAt(controller, 'kind') === 'CronJob') ||
    (folder === 'configmaps' && name === 'kube-root-ca.crt') ||
    ENDPOINT_CONTROLLERS.test(textAt(metadata, 'labels', 'endpointslice.kubernetes.io/managed-by'));
  const decoded = isRemade ? undefined : attempt(() => decodeObject(value));
  const object = decoded instanceof ManagerError ? undefined : decoded?.object;
  const isFinished =
    folder === 'jobs' &&
    listAt(object, 'status', 'conditions').some(
      (each) => ['Complete', 'Failed'].includes(textAt(each, 'type')) && textAt(each, 'status') === 'True',
    );
  return {
    folder,
    namespace,
    name,
    label: describePlace({ folder, namespace, name }, textAt(object, 'kind')),
    uid: textAt(metadata, 'uid'),
    apiVersion: textAt(object, 'apiVersion'),
    owners: references.map((reference) => ownerOf(reference, namespace, resources)),
    wasTerminating: textAt(metadata, 'deletionTimestamp') !== '',
    isRemade: isRemade || (isFinished && valueAt(object, 'spec', 'ttlSecondsAfterFinished') !== undefined),
    encryption: encryptionKeyOf(value),
    damage: decoded instanceof ManagerError && decoded.code === 'damaged' ? decoded.message : undefined,
    spec: WITH_SPEC.includes(folder) ? { ...objectAt(object, 'spec'), template: null } : {},
    isFinished,
  };
}

function ownerOf(reference: Json, namespace: string, resources: Resource[]): Owner {
  const [kind, name] = [textAt(reference, 'kind'), textAt(reference, 'name')];
  const group = groupOf(textAt(reference, 'apiVersion'));
  const resource = resources.find((each) => each.kind === kind && each.group === group);
  const place = resource && {
    folder: resource.folder,
    namespace: resource.namespaced ? namespace : '',
    name,
  };
  return {
    place,
    uid: textAt(reference, 'uid'),
    label: place ? describePlace(place, kind) : `${kind} ${name}`,
  };
}
