import * as z from 'zod';
import { endpoint, urlAt } from '../../runtime/rest/exchange.js';
import { ignoring } from '../../runtime/errors.js';
import { keptOnce } from '../../runtime/kept-once.js';
import type { Cloud, CloudDisk, Selector } from '../../volumes/cloud.js';
import { deviceAt } from '../../volumes/device.js';
import { diskNameOf } from '../../volumes/disks.js';
import type { HostSystem } from '../../volumes/host-system.js';
import { awaitAttachment, CloudApi, everyNumberedPage, tokenIn } from '../rest/api.js';
import { privateAddress, readMetadata } from '../rest/metadata.js';
import { splitTag } from '../rest/tags.js';

const volumeSchema = z.object({
  id: z.string(),
  name: z.string(),
  region: z.object({ slug: z.string() }),
  droplet_ids: z.array(z.int()).nullable(),
  tags: z.array(z.string()).nullish(),
});
type Volume = z.infer<typeof volumeSchema>;
const pageSchema = z.object({
  volumes: z.array(volumeSchema),
  links: z.object({ pages: z.object({ next: z.string().optional() }).optional() }).optional(),
  meta: z.object({ total: z.int() }),
});
const actionSchema = z.object({ action: z.object({ id: z.int(), status: z.string() }) });
const dropletSchema = z.object({
  droplet: z.object({
    networks: z.object({ v4: z.array(z.object({ type: z.string(), ip_address: z.string() })).default([]) }),
  }),
});

export function digitalOceanCloud(
  { volumeTags, volumeNameTag }: Selector,
  host: HostSystem,
  env: NodeJS.ProcessEnv,
): Cloud {
  const base = endpoint(env, 'DIGITALOCEAN_API_URL', 'https://api.digitalocean.com');
  const metadata = endpoint(env, 'DIGITALOCEAN_METADATA_URL', 'http://169.254.169.254/metadata/v1');
  const api = new CloudApi(
    {
      name: 'DigitalOcean',
      credentials: tokenIn(env, 'DIGITALOCEAN_ACCESS_TOKEN'),
      credentialsHint: 'set DIGITALOCEAN_ACCESS_TOKEN to a token that has not expired',
      permissionHint: (scope) => `use a token with the scope ${scope}`,
      waitMs: (headers) => Number(headers['ratelimit-reset']) * 1000 - Date.now(),
    },
    env,
  );
  const read = (path: string): Promise<string> => readMetadata(urlAt(metadata, path));
  const self = keptOnce(async () => {
    const [id, zone, address] = await Promise.all([
      read('id'),
      read('region'),
      read('interfaces/private/0/ipv4/address').catch(ignoring('not-found')),
    ]);
    return { id, zone, address: privateAddress(address) };
  });
  // kOps' clusters on one droplet differ in the name tag alone.
  const wanted = volumeNameTag ? [...volumeTags, volumeNameTag] : volumeTags;

  return {
    name: 'DigitalOcean',
    self,

    async listDisks(signal) {
      const all = await everyNumberedPage('volumes', async (page) => {
        const call = {
          permission: 'block_storage:read',
          url: urlAt(base, 'v2/volumes', { per_page: '200', page }),
        };
        const { volumes, links, meta } = await api.call(pageSchema, call, signal);
        return { items: volumes, hasMore: Boolean(links?.pages?.next), total: meta.total };
      });
      const volumes = all.filter(({ tags }) => wanted.every((tag) => matching(tags ?? [], tag).length > 0));
      const isAnyFree = volumes.some(({ droplet_ids }) => !droplet_ids?.length);
      const ownTags = isAnyFree
        ? ((await read('tags').catch(ignoring('not-found'))) ?? '').split(/\s+/)
        : undefined;
      return volumes.map((volume) => ({
        ...toDisk(volume),
        unfit: ownTags && mismatch(volume, ownTags, volumeTags),
      }));
    },

    namesOf: (disk) => ({
      name: diskNameOf(disk),
      expectedNames: undefined,
      mountName: `master-${disk.uniqueId}`,
    }),

    async attach({ volumeId, uniqueId, zone }, signal) {
      const actions = `v2/volumes/${uniqueId}/actions`;
      const { action } = await api.call(
        actionSchema,
        {
          permission: 'block_storage_action:create',
          method: 'POST',
          url: urlAt(base, actions),
          json: { type: 'attach', droplet_id: Number((await self()).id), region: zone },
          // The volume is held, or the droplet is busy with the other daemon's.
          isRace: (status) => status === 422 || status === 404,
        },
        signal,
      );
      const poll = { permission: 'block_storage_action:read', url: urlAt(base, `${actions}/${action.id}`) };
      await awaitAttachment(volumeId, signal, async () => {
        const { status } = (await api.call(actionSchema, poll, signal)).action;
        if (status === 'errored') return { code: '', message: `see action ${action.id}` };
        return status === 'completed' ? 'done' : 'running';
      });
    },

    findDevice: (disk) => deviceAt(host, disk, `/dev/disk/by-id/scsi-0DO_Volume_${diskNameOf(disk)}`),

    addressesOf: (held, signal) =>
      Promise.all(
        held.map(async ({ instanceId }) => {
          const call = { permission: 'droplet:read', url: urlAt(base, `v2/droplets/${instanceId}`) };
          const found = await api.find(dropletSchema, call, signal);
          return found?.droplet.networks.v4.find(({ type }) => type === 'private')?.ip_address;
        }),
      ),
  };
}

/** A tag is one string, `key:value`, in any letter case. Returns those that are the wanted one, in lower case. */
function matching(tags: string[], wanted: string): string[] {
  const [key, value] = splitTag(wanted.toLowerCase());
  return tags
    .map((tag) => tag.toLowerCase())
    .filter((tag) =>
      value === undefined ? tag === key || tag.startsWith(`${key}:`) : tag === `${key}:${value}`,
    );
}

/** A droplet takes only a volume whose tags it has too, with the same values. */
function mismatch({ name, tags }: Volume, ownTags: string[], volumeTags: string[]): string | undefined {
  for (const wanted of volumeTags) {
    const onVolume = matching(tags ?? [], wanted);
    if (!matching(ownTags, wanted).some((tag) => onVolume.includes(tag)))
      return `${name} is for a droplet with the tag ${onVolume.join(' or ')}`;
  }
  return undefined;
}

function toDisk({ id, name, region: { slug }, droplet_ids: holders, tags }: Volume): CloudDisk {
  return {
    volumeId: `${slug}/${name}`,
    uniqueId: id,
    tags: Object.fromEntries(
      (tags ?? []).map((tag) => [tag.replace(/:.*/, ''), tag.replace(/^[^:]*:?/, '')]),
    ),
    zone: slug,
    state: holders?.length ? 'attached' : 'available',
    attachments: (holders ?? []).map((holder) => ({
      instanceId: String(holder),
      deviceName: '',
      state: 'attached',
    })),
  };
}
