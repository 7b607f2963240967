import * as z from 'zod';
import { endpoint, oneLine, urlAt } from '../../runtime/rest/exchange.js';
import { ignoring } from '../../runtime/errors.js';
import { keptOnce } from '../../runtime/kept-once.js';
import type { Cloud, CloudDisk, Selector } from '../../volumes/cloud.js';
import { deviceAt } from '../../volumes/device.js';
import type { HostSystem } from '../../volumes/host-system.js';
import { awaitAttachment, type Call, CloudApi, everyNumberedPage, tokenIn } from '../rest/api.js';
import { privateAddress, readMetadata } from '../rest/metadata.js';
import { hasTags } from '../rest/tags.js';

const location = z.object({ name: z.string() });
const volumeSchema = z.object({
  id: z.int(),
  status: z.string(),
  server: z.int().nullable(),
  labels: z.record(z.string(), z.string()),
  location,
});
const pageSchema = z.object({
  volumes: z.array(volumeSchema),
  meta: z.object({
    pagination: z.object({ next_page: z.int().nullable(), total_entries: z.int().nullable() }),
  }),
});
const serverSchema = z.object({
  server: z.object({ location, private_net: z.array(z.object({ ip: z.string().optional() })) }),
});
const actionSchema = z.object({
  action: z.object({
    id: z.int(),
    status: z.string(),
    error: z.object({ code: z.string(), message: z.string() }).nullable(),
  }),
});
/** `locked` is also what the host's second daemon hears while the first one's volume is being attached. */
const RACES = ['volume_already_attached', 'locked', 'conflict', 'not_found'];

export function hetznerCloud(selector: Selector, host: HostSystem, env: NodeJS.ProcessEnv): Cloud {
  const base = endpoint(env, 'HCLOUD_ENDPOINT', 'https://api.hetzner.cloud/v1');
  const metadata = endpoint(env, 'HCLOUD_METADATA_ENDPOINT', 'http://169.254.169.254/hetzner/v1/metadata');
  const hint = "set HCLOUD_TOKEN to a read and write token of the servers' project";
  // Its RateLimit-Reset is when the whole hour's allowance is back. One call is back each second.
  const api = new CloudApi(
    {
      name: 'Hetzner',
      credentials: tokenIn(env, 'HCLOUD_TOKEN'),
      credentialsHint: hint,
      permissionHint: () => hint,
    },
    env,
  );
  const serverCall = (id: string): Call => ({
    permission: 'reading a server',
    url: urlAt(base, `servers/${id}`),
  });

  // From the metadata, so that a member with data starts while the API is down.
  const self = keptOnce(async () => {
    const read = (path: string): Promise<string> => readMetadata(urlAt(metadata, path));
    const [id, networks] = await Promise.all([read('instance-id'), read('private-networks')]);
    // Old servers, and some that were made from a snapshot, have none.
    const datacenter = await read('availability-zone').catch(ignoring('not-found'));
    const zone =
      datacenter?.replace(/-.*/, '') ||
      (await api.call(serverSchema, serverCall(id), undefined)).server.location.name;
    return { id, zone, address: privateAddress(/^[- ] ip: *(\S+)/m.exec(networks)?.[1]) };
  });

  return {
    name: 'Hetzner',
    self,

    async listDisks(signal) {
      const volumes = await everyNumberedPage('volumes', async (page) => {
        const query = { label_selector: selector.volumeTags.join(','), sort: 'id', per_page: '50', page };
        const call = { permission: 'listing the volumes', url: urlAt(base, 'volumes', query) };
        const { volumes: items, meta } = await api.call(pageSchema, call, signal);
        return { items, hasMore: meta.pagination.next_page !== null, total: meta.pagination.total_entries };
      });
      return volumes
        .filter(({ labels }) => hasTags(labels, selector.volumeTags))
        .map((each) => toDisk(each, selector));
    },

    namesOf: ({ volumeId }) => ({
      name: `vol-${volumeId}`,
      expectedNames: undefined,
      mountName: `hcloud-${volumeId}`,
    }),

    async attach({ volumeId }, signal) {
      const { action } = await api.call(
        actionSchema,
        {
          permission: 'attaching a volume',
          method: 'POST',
          url: urlAt(base, `volumes/${volumeId}/actions/attach`),
          json: { server: Number((await self()).id), automount: false },
          isRace: (_status, code) => RACES.includes(code),
        },
        signal,
      );
      const poll = { permission: 'reading an action', url: urlAt(base, `actions/${action.id}`) };
      await awaitAttachment(volumeId, signal, async () => {
        const { status, error } = (await api.call(actionSchema, poll, signal)).action;
        if (error) return { code: error.code, message: oneLine(error.message) };
        return status === 'running' ? 'running' : 'done';
      });
    },

    findDevice: (disk) => deviceAt(host, disk, `/dev/disk/by-id/scsi-0HC_Volume_${disk.volumeId}`),

    // Nothing says that the API and the metadata put a server's networks in the same order.
    addressesOf: (held, signal) =>
      Promise.all(
        held.map(async ({ instanceId }) => {
          const found = await api.find(serverSchema, serverCall(instanceId), signal);
          return found?.server.private_net.flatMap(({ ip }) => ip ?? []);
        }),
      ),
  };
}

/** Here the name tag names nobody: it says which of the cluster's volumes this host may take. */
function toDisk(volume: z.infer<typeof volumeSchema>, { volumeNameTag }: Selector): CloudDisk {
  const { id, status, server, labels } = volume;
  const isForOthers = volumeNameTag !== undefined && !hasTags(labels, [volumeNameTag]);
  return {
    volumeId: String(id),
    tags: labels,
    zone: volume.location.name,
    state: server === null ? status : 'attached',
    unfit: isForOthers ? `${id} lacks the label ${volumeNameTag}` : undefined,
    attachments: server === null ? [] : [{ instanceId: String(server), deviceName: '', state: 'attached' }],
  };
}
