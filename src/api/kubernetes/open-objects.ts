import { Objects } from '../../kubernetes/objects.js';
import type { ObjectPlace, Registry } from '../../kubernetes/registry.js';
import {
  ALL,
  BUILT_IN,
  CRDS,
  customResource,
  matchResource,
  type Resource,
} from '../../kubernetes/resources.js';
import { objectOf } from '../../kubernetes/stored-value.js';
import { didYouMean, quote } from '../../options/typed-text.js';
import { hasCode, invalid, ManagerError } from '../../runtime/errors.js';
import { parsePeriod, searchJournal } from '../backups/journal-search.js';
import { findTarget, withTarget, type BackupTools, type OpenTarget } from '../backups/open-target.js';
import type { Requester } from '../backups/replies.js';

export type Caller = Omit<Requester<never>, 'send'>;

const MOST_RESOURCES = 100;

/** With no target, the newest state that is in reach. */
export async function withObjects<T>(
  tools: BackupTools,
  { target, registry }: { target: string; registry: Registry },
  caller: Caller,
  use: (objects: Objects, opened: OpenTarget) => Promise<T>,
): Promise<T> {
  const open = await findTarget(tools, target || (tools.live() ? 'live' : 'latest'), caller);
  return withTarget(open, (opened) => use(new Objects(opened, registry, caller.signal), opened));
}

/** Reads `pods,services` and `all`. A custom resource may be defined in any of the states. */
export async function resourcesIn(states: Objects[], text: string): Promise<Resource[]> {
  const words = text.split(',').flatMap((word) => (/^\s*all\s*$/i.test(word) ? ALL.split(',') : word));
  if (words.length > MOST_RESOURCES) throw invalid(`give at most ${MOST_RESOURCES} resources at once`);
  const found = new Map<string, Resource>();
  for (const word of words) {
    let resource: Resource | undefined;
    for (const objects of states) resource ??= await objects.resource(word);
    if (!resource) {
      const custom = await Promise.all(states.map((objects) => objects.customResources()));
      throw unknownResource(word, custom.flat());
    }
    found.set(resource.folder, resource);
  }
  return [...found.values()];
}

/** Where a named object lies, or once lay: its CRD may since have been deleted. */
export async function placeOfObject(
  tools: BackupTools,
  asked: { resource: string; namespace: string; name: string; target?: string },
  registry: Registry,
  caller: Caller,
): Promise<ObjectPlace> {
  const { resource: word, target = '' } = asked;
  const name = checkName(asked.name, 'name');
  const resource =
    matchResource(word, BUILT_IN) ??
    (await withObjects(tools, { target, registry }, caller, (objects) => objects.resource(word))) ??
    matchResource(word, await crdsOfJournal(tools, registry, caller));
  if (!resource) throw unknownResource(word, []);
  const namespace = resource.namespaced ? checkName(asked.namespace, 'namespace') : '';
  return { folder: resource.folder, namespace, name };
}

/** For a read that found nothing, which must not pass for an answer if it looked in the wrong place. */
export async function requireObjects(states: Objects[], lacks: string): Promise<void> {
  for (const objects of states) if ((await objects.folders()).length > 0) return;
  throw new ManagerError('not-found', `${lacks} objects under ${states[0]?.registry.prefix}`, {
    hint: 'if kube-apiserver runs with --etcd-prefix, give the same here',
  });
}

/** A name is one segment of a key. */
export function checkName(name: string, what: 'name' | 'namespace'): string {
  if (name && !name.includes('/')) return name;
  throw invalid(
    name ? `${quote(name)} is not a ${what}` : `the ${what} is missing`,
    'give the resource, the name and -n NAMESPACE, as in: deployment web -n shop',
  );
}

async function crdsOfJournal(
  { store }: BackupTools,
  registry: Registry,
  caller: Caller,
): Promise<Resource[]> {
  const prefix = Buffer.from(registry.prefixOf(CRDS));
  const found = new Map<string, Resource>();
  try {
    for await (const changes of searchJournal(store, parsePeriod({}), [], caller)) {
      for (const { key, value } of changes.flatMap(({ events }) => events)) {
        if (!value || !prefix.equals(key.subarray(0, prefix.length))) continue;
        const name = key.toString('utf8', prefix.length);
        found.set(name, customResource(name, objectOf(value)));
      }
    }
  } catch (error) {
    if (!hasCode(error, 'not-found')) throw error;
  }
  return [...found.values()];
}

function unknownResource(word: string, custom: Resource[]): ManagerError {
  const names = [...BUILT_IN, ...custom].flatMap(({ plural, aliases }) => [plural, ...aliases]);
  return new ManagerError('not-found', `there is no resource called ${quote(word)}`, {
    hint: didYouMean(word, names) ?? '`etcd-manager-ctl k8s top --limit 1000` lists those that have objects',
  });
}
