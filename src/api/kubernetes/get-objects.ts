import type {
  GetObjectsReply,
  GetObjectsRequest,
  StoredObjects,
} from '../../generated/etcdmanager/v1/kubernetes.js';
import { objectAt } from '../../kubernetes/json.js';
import type { Objects, StoredObject } from '../../kubernetes/objects.js';
import { Registry } from '../../kubernetes/registry.js';
import { describePlace, type Resource } from '../../kubernetes/resources.js';
import { parseSelector } from '../../kubernetes/selector.js';
import { metadataOf } from '../../kubernetes/stored-value.js';
import { ManagerError } from '../../runtime/errors.js';
import type { BackupTools } from '../backups/open-target.js';
import type { Requester } from '../backups/replies.js';
import { checkName, requireObjects, resourcesIn, withObjects } from './open-objects.js';

const BYTES_PER_REPLY = 256 * 1024;

export async function getObjects(
  tools: BackupTools,
  request: GetObjectsRequest,
  caller: Requester<GetObjectsReply>,
): Promise<void> {
  const { target, name, namespace } = request;
  const selects = parseSelector(request.selector);
  if (name) checkName(name, 'name');
  if (namespace) checkName(namespace, 'namespace');
  const registry = new Registry(request.etcdPrefix);
  await withObjects(tools, { target, registry }, caller, async (objects, { resolved }) => {
    const resources = await resourcesIn([objects], request.resource);
    caller.step('reading objects');
    await caller.send({ at: resolved });
    let batch: StoredObjects = { items: [], unreadable: 0 };
    let batchBytes = 0;
    let isEmpty = true;
    for await (const { key, value, modRevision, ...place } of objectsOf(objects, resources, request)) {
      isEmpty = false;
      if (selects) {
        const metadata = metadataOf(value);
        if (!metadata) batch.unreadable++;
        if (!metadata || !selects(objectAt(metadata, 'labels'))) continue;
      }
      batch.items.push({ place, value, revision: modRevision });
      if ((batchBytes += key.length + value.length) < BYTES_PER_REPLY) continue;
      await caller.send({ objects: batch });
      [batch, batchBytes] = [{ items: [], unreadable: 0 }, 0];
    }
    await caller.send({ objects: batch });
    if (!isEmpty) return;
    await requireObjects([objects], `${resolved.description} has no`);
    if (!name) return;
    const wanted = resources.map(({ folder, kind, namespaced }) =>
      describePlace({ folder, namespace: namespaced ? namespace : '', name }, kind),
    );
    throw new ManagerError('not-found', `${resolved.description} has no ${wanted.join(' or ')}`, {
      hint: '-A looks in every namespace, and `etcd-manager-ctl k8s history` shows when an object was there',
    });
  });
}

async function* objectsOf(
  objects: Objects,
  resources: Resource[],
  { name, namespace: asked }: GetObjectsRequest,
): AsyncGenerator<StoredObject> {
  for (const { folder, namespaced } of resources) {
    const namespace = namespaced ? asked : '';
    if (name && (namespace || !namespaced)) {
      const object = await objects.get({ folder, namespace, name });
      if (object) yield object;
    } else {
      for await (const object of objects.list(folder, namespace))
        if (!name || object.name === name) yield object;
    }
  }
}
