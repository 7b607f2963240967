import * as z from 'zod';
import { endpoint, linkAt, oneLine, urlAt } from '../../runtime/rest/exchange.js';
import { ignoring } from '../../runtime/errors.js';
import { libraryTokens } from '../../runtime/rest/tokens.js';
import { awaitAttachment, type Call, CloudApi, everyPage } from '../rest/api.js';
import { type AzureInstance, idOf, scaleSetPathOf } from './metadata.js';

const VM = 'Microsoft.Compute/virtualMachineScaleSets/virtualMachines';
const VERSIONS = { disks: '2024-03-02', vms: '2024-11-01', interfaces: '2018-10-01' };

const diskSchema = z.object({
  id: z.string(),
  location: z.string(),
  zones: z.array(z.string()).nullish(),
  tags: z.record(z.string(), z.string()).nullish(),
  managedBy: z.string().nullish(),
  sku: z.object({ name: z.string() }).nullish(),
  properties: z.object({
    uniqueId: z.string().optional(),
    diskState: z.string().optional(),
    osType: z.string().nullish(),
    maxShares: z.number().nullish(),
  }),
});
export type Disk = z.infer<typeof diskSchema>;

/** Loose, because it is written back with all that we do not understand. */
const slotSchema = z.looseObject({
  lun: z.number(),
  managedDisk: z.looseObject({ id: z.string().optional() }).optional(),
  toBeDetached: z.boolean().optional(),
});
export type Slot = z.infer<typeof slotSchema>;

const vmSchema = z.object({
  etag: z.string().optional(),
  // An update that left a disk out would detach it, so only a whole profile may say that there are none.
  properties: z.object({
    provisioningState: z.string().optional(),
    storageProfile: z.object({ osDisk: z.object({}), dataDisks: z.array(slotSchema).default([]) }),
  }),
});

const primary = z.boolean().optional();
const interfaceSchema = z.object({
  properties: z.object({
    primary,
    ipConfigurations: z.array(
      z.object({ properties: z.object({ primary, privateIPAddress: z.string().optional() }) }),
    ),
  }),
});

const operationSchema = z.object({
  status: z.string(),
  error: z.object({ code: z.string(), message: z.string() }).optional(),
});

export function holderOf({ managedBy }: Disk): string | undefined {
  return managedBy ? idOf(managedBy).toLowerCase() : undefined;
}

export function isShared({ properties }: Disk): boolean {
  return (properties.maxShares ?? 1) > 1;
}

export function slotOf(slots: Slot[], volumeId: string): Slot | undefined {
  return slots.find(
    ({ managedDisk }) => idOf(managedDisk?.id ?? '').toLowerCase() === volumeId.toLowerCase(),
  );
}

/** The calls to Azure Resource Manager, in this VM's subscription. */
export class Resources {
  readonly #api: CloudApi;
  readonly #base: URL;

  constructor(
    private readonly self: () => Promise<AzureInstance>,
    env: NodeJS.ProcessEnv,
  ) {
    this.#base = endpoint(env, 'AZURE_RESOURCE_MANAGER_ENDPOINT', 'https://management.azure.com');
    this.#api = new CloudApi(
      {
        name: 'Azure',
        credentials: libraryTokens('Azure', `${this.#base.origin}/.default`, env),
        credentialsHint: "check the scale set's managed identity",
        permissionHint: (permission) => `give the scale set's identity a role with ${permission}`,
      },
      env,
    );
  }

  /** Of the whole subscription, as far as this identity may read it. */
  async disks(isWanted: (disk: Disk) => boolean, signal: AbortSignal): Promise<Disk[]> {
    const first = await this.#call(
      'Microsoft.Compute/disks/read',
      'providers/Microsoft.Compute/disks',
      VERSIONS.disks,
    );
    const pageSchema = z.object({ value: z.array(diskSchema), nextLink: z.string().nullish() });
    return everyPage(async (link: string | undefined) => {
      const call = { ...first, url: link ? linkAt(this.#base, link) : first.url };
      const { value, nextLink } = await this.#api.call(pageSchema, call, signal);
      return { items: value.filter(isWanted), next: nextLink };
    });
  }

  async ownSlots(
    signal: AbortSignal,
  ): Promise<{ slots: Slot[]; etag?: string | undefined; hasFailed: boolean }> {
    const { properties, etag } = await this.#api.call(vmSchema, await this.#ownVm('read'), signal);
    const hasFailed = properties.provisioningState === 'Failed';
    return { slots: properties.storageProfile.dataDisks, etag, hasFailed };
  }

  /**
   * An update replaces the VM's list of disks, and the host's other daemon edits that list too. Without the
   * condition, the later of two updates would detach the earlier one's disk and take its LUN.
   */
  async attach(volumeId: string, signal: AbortSignal): Promise<void> {
    const { subscription, location } = await this.self();
    const { slots: listed, etag, hasFailed } = await this.ownSlots(signal);
    const slots = hasFailed ? await this.#withoutLost(listed, signal) : listed;
    const [group, name] = volumeId.split('/');
    const id = `/subscriptions/${subscription}/resourceGroups/${group}/providers/Microsoft.Compute/disks/${name}`;
    const lun = Math.max(-1, ...listed.map((slot) => slot.lun)) + 1;
    const added = slotOf(slots, volumeId) ? [] : [{ lun, name, createOption: 'Attach', managedDisk: { id } }];
    const { headers } = await this.#api.send(
      {
        ...(await this.#ownVm('write')),
        method: 'PUT',
        headers: etag ? { 'if-match': etag } : undefined,
        json: { location, properties: { storageProfile: { dataDisks: [...slots, ...added] } } },
        isRace: (status) => [404, 409, 412].includes(status),
      },
      signal,
    );
    const link = headers['azure-asyncoperation'];
    if (typeof link !== 'string') return;
    const poll = { permission: 'Microsoft.Compute/locations/operations/read', url: linkAt(this.#base, link) };
    await awaitAttachment(volumeId, signal, async () => {
      const { status, error } = await this.#api.call(operationSchema, poll, signal);
      if (status === 'Succeeded') return 'done';
      if (status !== 'Failed' && status !== 'Canceled') return 'running';
      return { code: error?.code ?? '', message: oneLine(error?.message ?? status) };
    });
  }

  /** The primary address of the primary interface, which is the first that the VM's own metadata gives. */
  async addressOf(instanceId: string, signal: AbortSignal): Promise<string | undefined> {
    const path = scaleSetPathOf(instanceId);
    if (!path) return undefined;
    const call = await this.#call(
      `${VM}/networkInterfaces/read`,
      `${path}/networkInterfaces`,
      VERSIONS.interfaces,
    );
    const listing = await this.#api.find(z.object({ value: z.array(interfaceSchema) }), call, signal);
    return primaryOf(primaryOf(listing?.value)?.ipConfigurations)?.privateIPAddress;
  }

  /**
   * An update that lost a race leaves its disk on the VM's list, where it fails every later update. Leaving out a
   * disk that is here would detach it, so each is read by itself: a listing may still name its last holder.
   */
  async #withoutLost(slots: Slot[], signal: AbortSignal): Promise<Slot[]> {
    const { id: ownId } = await this.self();
    const isLost = async (id: string): Promise<boolean> => {
      const url = urlAt(this.#base, id.slice(1), { 'api-version': VERSIONS.disks });
      const disk = await this.#api
        .call(diskSchema, { permission: 'Microsoft.Compute/disks/read', url }, signal)
        .catch(ignoring('not-found', 'denied'));
      return disk !== undefined && !isShared(disk) && (holderOf(disk) ?? ownId) !== ownId;
    };
    const kept: Slot[] = [];
    for (const slot of slots)
      if (!slot.managedDisk?.id || !(await isLost(slot.managedDisk.id))) kept.push(slot);
    return kept;
  }

  async #ownVm(access: 'read' | 'write'): Promise<Call> {
    return this.#call(`${VM}/${access}`, scaleSetPathOf((await this.self()).id) ?? '', VERSIONS.vms);
  }

  async #call(permission: string, path: string, version: string): Promise<Call> {
    const { subscription } = await this.self();
    return {
      permission,
      url: urlAt(this.#base, `subscriptions/${subscription}/${path}`, { 'api-version': version }),
    };
  }
}

function primaryOf<T extends { primary?: boolean | undefined }>(
  resources: { properties: T }[] = [],
): T | undefined {
  return (resources.find(({ properties }) => properties.primary) ?? resources[0])?.properties;
}
