import type { DiffObjectsReply, DiffObjectsRequest } from '../../generated/etcdmanager/v1/kubernetes.js';
import { objectAt } from '../../kubernetes/json.js';
import { Objects } from '../../kubernetes/objects.js';
import { Registry } from '../../kubernetes/registry.js';
import { parseSelector } from '../../kubernetes/selector.js';
import { metadataOf } from '../../kubernetes/stored-value.js';
import { quote } from '../../options/typed-text.js';
import { ManagerError } from '../../runtime/errors.js';
import { compare } from '../../snapshot/keys.js';
import { findTarget, withTarget, type BackupTools } from '../backups/open-target.js';
import type { Requester } from '../backups/replies.js';
import { checkName, requireObjects, resourcesIn } from './open-objects.js';

/** These change all the time, and would bury the rest. */
const RESTLESS = ['events', 'leases'];

export async function diffObjects(
  tools: BackupTools,
  request: DiffObjectsRequest,
  caller: Requester<DiffObjectsReply>,
): Promise<void> {
  const { signal } = caller;
  const selects = parseSelector(request.selector);
  if (request.namespace) checkName(request.namespace, 'namespace');
  const registry = new Registry(request.etcdPrefix);
  const openFrom = await findTarget(tools, request.from, caller);
  const openTo = await findTarget(tools, request.to, caller);
  await withTarget(openFrom, (from) =>
    withTarget(openTo, async (to) => {
      const sides: [Objects, Objects] = [
        new Objects(from, registry, signal),
        new Objects(to, registry, signal),
      ];
      const prefixes = await prefixesOf(sides, request);
      caller.step('comparing objects');
      await caller.send({ sides: { from: from.resolved, to: to.resolved } });
      let unreadable = 0;
      let isEmpty = true;
      for (const prefix of prefixes) {
        for await (const change of compare(from, to, { prefix, signal })) {
          const place = registry.placeOf(change.key);
          if (!place || (request.name && place.name !== request.name)) continue;
          if (
            place.folder === 'namespaces' &&
            !request.resource &&
            place.name !== (request.namespace || place.name)
          )
            continue;
          isEmpty = false;
          if (change.kind === 'same') continue;
          const before = 'before' in change ? change.before.value : undefined;
          const after = 'after' in change ? change.after.value : undefined;
          const metadata = selects
            ? [before, after].flatMap((value) => (value ? [metadataOf(value)] : []))
            : [];
          if (!selects || metadata.some((each) => each && selects(objectAt(each, 'labels'))))
            await caller.send({
              change: { place, before, after, revision: 0n, time: '', beforeUnknown: '' },
            });
          else if (metadata.includes(undefined)) unreadable++;
        }
      }
      if (isEmpty) await refuseMistyped(sides, request);
      await caller.send({ unreadable });
    }),
  );
}

/** A slip of the finger must not read as "no change". */
async function refuseMistyped(
  sides: Objects[],
  { resource, namespace, name }: DiffObjectsRequest,
): Promise<void> {
  const lacks = 'neither moment has';
  await requireObjects(sides, lacks);
  const home = { folder: 'namespaces', namespace: '', name: namespace };
  if (namespace && !(await Promise.all(sides.map((side) => side.get(home)))).some(Boolean))
    throw new ManagerError('not-found', `${lacks} the namespace ${quote(namespace)}`, { hint: 'check -n' });
  if (!name) return;
  throw new ManagerError('not-found', `${lacks} ${resource} ${quote(name)}`, {
    hint: 'check the name and -n. `etcd-manager-ctl k8s history` shows when an object was there',
  });
}

/** What changed in a namespace includes the Namespace itself. */
async function prefixesOf(
  sides: [Objects, Objects],
  { resource, namespace }: DiffObjectsRequest,
): Promise<string[]> {
  const [{ registry }] = sides;
  if (resource) {
    const resources = await resourcesIn(sides, resource);
    return resources.map(({ folder, namespaced }) => registry.prefixOf(folder, namespaced ? namespace : ''));
  }
  const folders = new Set((await Promise.all(sides.map((side) => side.folders()))).flat().sort());
  return [...folders]
    .filter((folder) => !RESTLESS.includes(folder))
    .map((folder) => registry.prefixOf(folder, folder === 'namespaces' ? '' : namespace));
}
