import * as z from 'zod';
import { endpoint, oneLine, urlAt, variable } from '../../runtime/rest/exchange.js';
import { libraryTokens } from '../../runtime/rest/tokens.js';
import { keptOnce } from '../../runtime/kept-once.js';
import type { Instance } from '../../volumes/cloud.js';
import { awaitAttachment, type Call, CloudApi, everyPage } from '../rest/api.js';
import { privateAddress, readMetadata } from '../rest/metadata.js';

const diskSchema = z.object({
  id: z.string(),
  name: z.string(),
  status: z.string(),
  labels: z.record(z.string(), z.string()).default({}),
  users: z.array(z.string()).default([]),
  accessMode: z.string().optional(),
});
export type Disk = z.infer<typeof diskSchema>;

const instanceSchema = z.object({
  networkInterfaces: z.array(z.object({ networkIP: z.string().optional() })),
  disks: z.array(
    z.object({ source: z.string().default(''), deviceName: z.string(), boot: z.boolean().optional() }),
  ),
});
export type Vm = z.infer<typeof instanceSchema>;

const operationSchema = z.object({
  name: z.string(),
  status: z.string(),
  error: z.object({ errors: z.array(z.object({ code: z.string(), message: z.string() })) }).optional(),
});

/** `ZONE/NAME`, which is the id of a disk or an instance here, from its URL. */
export function idOf(url: string): string {
  const parts = url.split('/');
  return `${parts.at(-3)}/${parts.at(-1)}`;
}

/** The calls to Compute Engine, in this instance's project. */
export class Compute {
  readonly #api: CloudApi;
  readonly #base: URL;
  readonly #metadata: URL;

  constructor(env: NodeJS.ProcessEnv) {
    const metadataVariable = variable(env, 'GCE_METADATA_IP') ? 'GCE_METADATA_IP' : 'GCE_METADATA_HOST';
    this.#metadata = endpoint(env, metadataVariable, '169.254.169.254', 'http');
    this.#base = endpoint(
      env,
      'CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE',
      'https://compute.googleapis.com/compute/v1/',
    );
    this.#api = new CloudApi(
      {
        name: 'Compute Engine',
        credentials: libraryTokens('Google', 'https://www.googleapis.com/auth/compute', env),
        credentialsHint: "check the instance's service account",
        permissionHint: (permission) =>
          `give the service account ${permission}, and the instance the compute-rw access scope`,
        isThrottled: ({ code }) => /^(user)?RateLimitExceeded$/i.test(code),
      },
      env,
    );
  }

  readonly self = keptOnce(async (): Promise<Instance & { project: string }> => {
    const read = (path: string): Promise<string> =>
      readMetadata(urlAt(this.#metadata, `computeMetadata/v1/${path}`), { 'metadata-flavor': 'Google' });
    const [project, zonePath, name, address] = await Promise.all([
      read('project/project-id'),
      read('instance/zone'),
      read('instance/name'),
      read('instance/network-interfaces/0/ip'),
    ]);
    const zone = zonePath.replace(/.*\//, '');
    return { id: `${zone}/${name}`, zone, address: privateAddress(address), project };
  });

  /** The zones of this instance's region. */
  readonly zones = keptOnce(async (): Promise<string[]> => {
    const regionOf = (zone: string): string => zone.replace(/-[^-]*$/, '');
    const own = (await this.self()).zone;
    const zones = await this.#list('zone', z.object({ name: z.string() }), 'zones', undefined);
    return [
      ...new Set([own, ...zones.map(({ name }) => name).filter((name) => regionOf(name) === regionOf(own))]),
    ];
  });

  disks(zone: string, signal: AbortSignal): Promise<Disk[]> {
    return this.#list('disk', diskSchema, `zones/${zone}/disks`, signal);
  }

  async instance(id: string, signal: AbortSignal): Promise<Vm | undefined> {
    const call = await this.#call('instances.get', pathOf('instances', id), {
      fields: 'networkInterfaces,disks',
    });
    return this.#api.find(instanceSchema, call, signal);
  }

  async attach(volumeId: string, signal: AbortSignal): Promise<void> {
    const { id, zone, project } = await this.self();
    const source = `projects/${project}/${pathOf('disks', volumeId)}`;
    const { name } = await this.#api.call(
      operationSchema,
      {
        ...(await this.#call('instances.attachDisk', `${pathOf('instances', id)}/attachDisk`)),
        method: 'POST',
        json: { source, deviceName: volumeId.split('/')[1], mode: 'READ_WRITE', type: 'PERSISTENT' },
        isRace: (status, code) => status === 404 || /^resource(InUseByAnotherResource|NotReady)$/.test(code),
      },
      signal,
    );
    const poll = await this.#call('zoneOperations.get', `zones/${zone}/operations/${name}`);
    await awaitAttachment(volumeId, signal, async () => {
      const { status, error } = await this.#api.call(operationSchema, poll, signal);
      const [fault] = error?.errors ?? [];
      if (status !== 'DONE') return 'running';
      return fault ? { code: fault.code, message: oneLine(fault.message) } : 'done';
    });
  }

  #list<Shape extends z.ZodRawShape>(
    kind: 'zone' | 'disk',
    item: z.ZodObject<Shape>,
    path: string,
    signal: AbortSignal | undefined,
  ): Promise<z.infer<typeof item>[]> {
    const pageSchema = z.object({
      // An empty page has nothing else, and some other server's `{}` must not pass for one.
      kind: z.literal(`compute#${kind}List`),
      items: z.array(item).default([]),
      nextPageToken: z.string().optional(),
    });
    const fields = `kind,nextPageToken,items(${Object.keys(item.shape).join(',')})`;
    return everyPage(async (pageToken: string | undefined) => {
      const call = await this.#call(`${kind}s.list`, path, { fields, pageToken });
      const { items, nextPageToken } = await this.#api.call(pageSchema, call, signal);
      return { items, next: nextPageToken };
    });
  }

  async #call(method: string, path: string, query?: Record<string, string | undefined>): Promise<Call> {
    const { project } = await this.self();
    return { permission: `compute.${method}`, url: urlAt(this.#base, `projects/${project}/${path}`, query) };
  }
}

function pathOf(collection: 'disks' | 'instances', id: string): string {
  return `zones/${id.replace('/', `/${collection}/`)}`;
}
