// Hetzner Cloud's API, after its OpenAPI description, and its metadata service.
import type { Fake, Host, Operation, Volume } from './bed.js';
import { type Answer, route } from './http.js';

const locationOf = ({ zone }: Volume | Host) => ({ name: { a: 'fsn1', b: 'nbg1', c: 'hel1' }[zone] });
const error = (status: number, code: string, message: string): Answer => [
  status,
  { error: { code, message, details: null } },
];

function volumeOf(volume: Volume) {
  const { number: id, member, role, cluster, holder } = volume;
  return {
    ...{ id, name: `${member}.etcd-${role}.${cluster}`, status: 'available', size: 20, format: null },
    ...{ server: holder?.number ?? null, location: locationOf(volume), linux_device: hetzner.link(volume) },
    labels: {
      'kops.k8s.io/cluster': cluster,
      'kops.k8s.io/volume-role': role,
      'kops.k8s.io/instance-group': `control-plane-${member}`,
    },
    ...volume.fields,
  };
}

function actionOf({ number: id, state }: Operation) {
  const status = { running: 'running', done: 'success', lost: 'error' }[state];
  const fault = state === 'lost' ? { code: 'action_failed', message: 'Action failed' } : null;
  return {
    action: { id, command: 'attach_volume', status, progress: state === 'running' ? 0 : 100, error: fault },
  };
}

export const hetzner: Fake = {
  provider: 'hetzner',
  selector: (role, member) => ({
    volumeNameTag: `kops.k8s.io/instance-group=control-plane-${member}`,
    volumeTags: ['kops.k8s.io/cluster=test.k8s.local', `kops.k8s.io/volume-role=${role}`],
  }),
  env: ({ api, metadata }, token) => ({
    HCLOUD_ENDPOINT: `${api}/v1`,
    HCLOUD_METADATA_ENDPOINT: `${metadata}/hetzner/v1/metadata`,
    HCLOUD_TOKEN: token,
  }),
  unauthorized: error(401, 'unauthorized', 'unable to authenticate'),
  throttled: () => [
    ...error(429, 'rate_limit_exceeded', 'limit of 3600 requests per hour reached'),
    { 'ratelimit-remaining': '0', 'ratelimit-reset': String(Math.ceil(Date.now() / 1000) + 3600) },
  ],
  link: ({ number }) => `/dev/disk/by-id/scsi-0HC_Volume_${number}`,

  metadata(_bed, host, { url }) {
    const value = {
      'instance-id': String(host.number),
      'availability-zone': `${locationOf(host).name}-dc14`,
      'private-networks': `- ip: ${host.address}\n  alias_ips: []\n  interface_num: 1\n  network_id: 1234\n`,
    }[url.pathname.replace('/hetzner/v1/metadata/', '')];
    return value ? [200, value] : [404, 'not found'];
  },

  api(bed, asked) {
    const { query } = asked;
    const find = <T extends { number: number }>(all: T[], id) =>
      all.find(({ number }) => number === Number(id));
    const missing = error(404, 'not_found', 'not found');
    return route(asked, {
      'GET /v1/volumes'() {
        const terms = query.label_selector?.split(',').map((term) => term.split('=')) ?? [];
        const all = bed.volumes
          .map(volumeOf)
          .filter(({ labels }) =>
            terms.every(([key, value]) => key in labels && (value ?? labels[key]) === labels[key]),
          );
        const [page, per_page] = [Number(query.page ?? 1), Math.min(Number(query.per_page ?? 25), 50)];
        const { items, hasMore } = bed.page(all, page, per_page);
        const pagination = {
          page,
          per_page,
          next_page: hasMore ? page + 1 : null,
          total_entries: all.length,
        };
        return [200, { volumes: items, meta: { pagination } }];
      },
      'GET /v1/servers/(\\d+)'(id) {
        const host = find(bed.hosts, id);
        if (!host) return missing;
        const private_net = [{ network: 1234, ip: host.address, alias_ips: [] }];
        return [
          200,
          { server: { id: host.number, status: 'running', location: locationOf(host), private_net } },
        ];
      },
      'POST /v1/volumes/(\\d+)/actions/attach'(id) {
        const [volume, host] = [find(bed.volumes, id), find(bed.hosts, JSON.parse(asked.body).server)];
        if (!volume || !host) return missing;
        if (volume.zone !== host.zone) return error(422, 'invalid_input', 'the locations differ');
        if (volume.holder)
          return error(422, 'volume_already_attached', 'volume is already attached to a server');
        if (bed.isBusy(volume) || bed.isBusy(host))
          return error(423, 'locked', 'an action is already running');
        return [201, actionOf(bed.beginAttach(volume, host))];
      },
      'GET /v1/actions/(\\d+)': (id) => [200, actionOf(find(bed.operations, id))],
    });
  },
};
