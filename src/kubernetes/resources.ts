import { invalid } from '../runtime/errors.js';
import { KINDS } from './api-table.js';
import { listAt, textAt, type JsonObject } from './json.js';
import type { ObjectPlace } from './registry.js';

export interface Resource {
  folder: string;
  plural: string;
  /** Empty for the core group. */
  group: string;
  kind: string;
  /** The singular first, and then the short names. */
  aliases: string[];
  namespaced: boolean;
}

export const CRDS = 'apiextensions.k8s.io/customresourcedefinitions';
export const SERVICES = 'services/specs';
export const ENDPOINTS = 'services/endpoints';

const FOLDERS: Record<string, string> = {
  apiservices: 'apiregistration.k8s.io/apiservices',
  customresourcedefinitions: CRDS,
  endpoints: ENDPOINTS,
  ingresses: 'ingress',
  nodes: 'minions',
  replicationcontrollers: 'controllers',
  services: SERVICES,
};

const SHORT_NAMES: Record<string, string[]> = {
  certificatesigningrequests: ['csr'],
  configmaps: ['cm'],
  cronjobs: ['cj'],
  customresourcedefinitions: ['crd', 'crds'],
  daemonsets: ['ds'],
  deployments: ['deploy'],
  endpoints: ['ep'],
  events: ['ev'],
  horizontalpodautoscalers: ['hpa'],
  ingresses: ['ing'],
  ipaddresses: ['ip'],
  limitranges: ['limits'],
  namespaces: ['ns'],
  networkpolicies: ['netpol'],
  nodes: ['no'],
  persistentvolumeclaims: ['pvc'],
  persistentvolumes: ['pv'],
  poddisruptionbudgets: ['pdb'],
  pods: ['po'],
  priorityclasses: ['pc'],
  replicasets: ['rs'],
  replicationcontrollers: ['rc'],
  resourcequotas: ['quota'],
  serviceaccounts: ['sa'],
  services: ['svc'],
  statefulsets: ['sts'],
  storageclasses: ['sc'],
  volumeattributesclasses: ['vac'],
};

/** What `kubectl get all` lists of the built-in resources. */
export const ALL = 'pods,rc,services,daemonsets,deployments,replicasets,statefulsets,hpa,cronjobs,jobs';

/** Where two groups have a kind, they share its folder, and the one that kubectl shows comes first. */
export const BUILT_IN: Resource[] = [
  ...Object.entries(KINDS).map(([name, [, scope]]) => {
    const [apiVersion = '', kind = ''] = name.split(' ');
    return builtIn(groupOf(apiVersion), kind, scope === 'namespaced');
  }),
  // These two are stored as JSON, and so are not in the table.
  builtIn('apiextensions.k8s.io', 'CustomResourceDefinition', false),
  builtIn('apiregistration.k8s.io', 'APIService', false),
]
  .filter(({ kind }) => kind !== 'RangeAllocation' && kind !== 'ComponentStatus')
  .sort((a, b) => Number(isSecondGroup(a)) - Number(isSecondGroup(b)));

const BY_FOLDER = new Map(BUILT_IN.toReversed().map((resource) => [resource.folder, resource]));

function builtIn(group: string, kind: string, namespaced: boolean): Resource {
  const singular = kind.toLowerCase();
  const plural = kind === 'Endpoints' ? singular : `${singular.replace(/y$/, 'ie').replace(/s$/, 'se')}s`;
  const aliases = [singular, ...(SHORT_NAMES[plural] ?? [])];
  return { folder: FOLDERS[plural] ?? plural, plural, group, kind, aliases, namespaced };
}

function isSecondGroup({ group }: Resource): boolean {
  return group === 'extensions' || group === 'events.k8s.io';
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

/** A CRD is named `PLURAL.GROUP`. With no `definition`, as when that is encrypted, nothing more is known. */
export function customResource(crdName: string, definition: JsonObject | undefined): Resource {
  const dot = crdName.indexOf('.');
  const [plural, group] = [crdName.slice(0, dot), crdName.slice(dot + 1)];
  const kind = textAt(definition, 'spec', 'names', 'kind');
  const aliases = [
    textAt(definition, 'spec', 'names', 'singular') || kind.toLowerCase() || plural,
    ...listAt(definition, 'spec', 'names', 'shortNames').map((name) => textAt(name)),
  ];
  const namespaced = textAt(definition, 'spec', 'scope') !== 'Cluster';
  return { folder: `${group}/${plural}`, plural, group, kind, aliases, namespaced };
}

/** Whether deleting one of these deletes all that it holds. */
export function holdsObjects({ folder }: Pick<ObjectPlace, 'folder'>): boolean {
  return folder === 'namespaces' || folder === CRDS;
}

/** The name of the CRD that defines a folder's objects, if one has to. */
export function crdNameOf(folder: string): string | undefined {
  return folder.includes('/') && !BY_FOLDER.has(folder) ? resourceName(folder) : undefined;
}

/** As kubectl prints it: `pods`, `deployments.apps`, `widgets.example.com`. */
export function resourceName(folder: string): string {
  const known = BY_FOLDER.get(folder);
  return (known ? [known.plural, known.group] : folder.split('/').reverse()).filter(Boolean).join('.');
}

/** As `kubectl get -o name` begins a line: `deployment.apps`. A custom resource needs its kind. */
export function singularName(folder: string, kind = ''): string {
  const singular = BY_FOLDER.get(folder)?.aliases[0] ?? kind.toLowerCase();
  return singular ? resourceName(folder).replace(/^[^.]+/, () => singular) : resourceName(folder);
}

/** For a sentence: `deployment.apps shop/web`. */
export function describePlace({ folder, namespace, name }: ObjectPlace, kind = ''): string {
  return `${singularName(folder, kind)} ${namespace && `${namespace}/`}${name}`;
}

/** Takes what kubectl takes: a plural, a singular, a short name or a kind, with or without a version and a group. */
export function matchResource(word: string, resources: Resource[]): Resource | undefined {
  const [name = '', ...rest] = word.trim().toLowerCase().split('.');
  const groups = [rest.join('.'), ...(/^v\d/.test(rest[0] ?? '') ? [rest.slice(1).join('.')] : [])];
  const matches = resources.filter(
    ({ plural, aliases, kind, group }) =>
      (plural === name || aliases.includes(name) || (kind !== '' && kind.toLowerCase() === name)) &&
      (rest.length === 0 || groups.some((typed) => typed === group || group.startsWith(`${typed}.`))),
  );
  const exact = matches.filter(({ group }) => groups.includes(group));
  const found = exact.length > 0 ? exact : matches;
  const names = [...new Set(found.map(({ folder }) => resourceName(folder)))];
  if (names.length < 2) return found[0];
  throw invalid(
    `${JSON.stringify(word)} could mean ${names.join(' or ')}`,
    'give the one that you mean, with its group',
  );
}
