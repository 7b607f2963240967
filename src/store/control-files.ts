import type { ClusterSpec } from '../cluster/spec.js';
import { hasCode, ManagerError, messageOf } from '../runtime/errors.js';
import type { ControlStore, StoreCall } from './object-store.js';
import { locationOf } from './keys.js';
import { kopsSpec, nanosecondsOf, parseKopsJson, specFields, toKopsJson } from './kops-json.js';

export const CONTROL_PREFIX = 'control/';
export const SPEC_KEY = 'control/etcd-cluster-spec';
export const CREATED_MARKER_KEY = 'control/etcd-cluster-created';
export const PAUSE_KEY = 'control/etcd-manager-paused';

/** Undefined if there is none. Whether its values can be acted on is for `specProblem` to say. */
export async function readSpec(store: ControlStore, options?: StoreCall): Promise<ClusterSpec | undefined> {
  const object = await store.get(SPEC_KEY, options);
  try {
    return object && parseKopsJson(kopsSpec, object.body, locationOf(store, SPEC_KEY));
  } catch (cause) {
    throw new ManagerError('damaged', messageOf(cause), {
      cause,
      hint: 'write it again with etcd-manager-ctl configure-cluster --member-count N --etcd-version VERSION',
    });
  }
}

export async function writeSpec(store: ControlStore, spec: ClusterSpec): Promise<void> {
  await store.put(SPEC_KEY, toKopsJson(specFields(spec)));
}

/** Any content counts, even none: a damaged marker is no proof that the cluster is new. */
export async function hasCreatedMarker(store: ControlStore, options?: StoreCall): Promise<boolean> {
  return (await store.get(CREATED_MARKER_KEY, options)) !== undefined;
}

/** A marker that is there already keeps its time. */
export async function writeCreatedMarker(
  store: ControlStore,
  wallMs: number,
  options?: StoreCall,
): Promise<void> {
  const body = `{"timestamp":${nanosecondsOf(wallMs)}}`;
  try {
    await store.put(CREATED_MARKER_KEY, body, { ...options, condition: { ifAbsent: true } });
  } catch (error) {
    // S3 also reports a conflict with a write that then fails.
    if (!hasCode(error, 'conflict') || !(await hasCreatedMarker(store, options))) throw error;
  }
}

const RESUMED = toKopsJson({ format: 1, paused: false });

/**
 * Undefined if there is no object. Anything but what resuming writes is a pause, so a damaged or newer object errs
 * towards changing nothing.
 */
export async function readPause(store: ControlStore, options?: StoreCall): Promise<boolean | undefined> {
  const object = await store.get(PAUSE_KEY, options);
  return object && object.body.toString().replace(/\s/g, '') !== RESUMED.replace(/\s/g, '');
}

/** Resuming writes rather than deletes, because a locked bucket refuses deletes. */
export async function writePause(store: ControlStore, paused: boolean): Promise<void> {
  await store.put(PAUSE_KEY, paused ? toKopsJson({ format: 1, paused }) : RESUMED);
}
