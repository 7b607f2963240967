// DigitalOcean's API, after its OpenAPI description, and its metadata service.
import type { Fake, Host, Operation, Volume } from './bed.js';
import { type Answer, route } from './http.js';

const regionOf = ({ zone }: Volume | Host) => ({ a: 'nyc1', b: 'nyc3', c: 'tor1' })[zone];
const idOf = ({ number }: Volume) => `506f78a4-e098-11e5-ad9f-000f53306${number}`;
const nameOf = ({ member, role, cluster }: Volume) =>
  `kops-${member}-etcd-${role}-${cluster.replaceAll('.', '-')}`;
const error = (status: number, id: string, message: string): Answer => [status, { id, message }];

function volumeOf(volume: Volume) {
  const { member, role, cluster, holder } = volume;
  return {
    ...{ id: idOf(volume), name: nameOf(volume), size_gigabytes: 20, region: { slug: regionOf(volume) } },
    droplet_ids: holder ? [holder.number] : null,
    // A tag keeps the letter case that it was first made with.
    tags: [
      `etcdcluster-${role}:${member}`,
      `k8s-index:${member}`,
      `KubernetesCluster:${cluster.replaceAll('.', '-')}`,
    ],
    ...volume.fields,
  };
}

function actionOf({ number: id, state }: Operation) {
  const status = { running: 'in-progress', done: 'completed', lost: 'errored' }[state];
  return { action: { id, status, type: 'attach_volume', resource_type: 'volume' } };
}

export const digitalOcean: Fake = {
  provider: 'do',
  selector: (role) => ({
    volumeNameTag: `etcdCluster-${role}`,
    volumeTags: ['KubernetesCluster=test-k8s-local', 'k8s-index'],
  }),
  env: ({ api, metadata }, token) => ({
    DIGITALOCEAN_API_URL: api,
    DIGITALOCEAN_METADATA_URL: `${metadata}/metadata/v1`,
    DIGITALOCEAN_ACCESS_TOKEN: token,
  }),
  unauthorized: error(401, 'unauthorized', 'Unable to authenticate you.'),
  throttled: (waitSeconds) => [
    ...error(429, 'too_many_requests', 'API rate limit exceeded.'),
    { 'ratelimit-remaining': '0', 'ratelimit-reset': String(Math.ceil(Date.now() / 1000) + waitSeconds) },
  ],
  link: (volume) => `/dev/disk/by-id/scsi-0DO_Volume_${nameOf(volume)}`,

  metadata(_bed, host, { url }) {
    const value = {
      id: String(host.number),
      region: regionOf(host),
      tags: `kubernetescluster:test-k8s-local\nK8s-Index:${host.member}\n`,
      'interfaces/private/0/ipv4/address': host.address,
    }[url.pathname.replace('/metadata/v1/', '')];
    return value ? [200, value] : [404, 'not found'];
  },

  api(bed, asked) {
    const { query, url } = asked;
    const find = <T extends { number: number }>(all: T[], id) =>
      all.find(({ number }) => number === Number(id));
    const missing = error(404, 'not_found', 'The resource you requested could not be found.');
    return route(asked, {
      'GET /v2/volumes'() {
        const [page, size] = [Number(query.page ?? 1), Math.min(Number(query.per_page ?? 20), 200)];
        const { items, hasMore } = bed.page(bed.volumes.map(volumeOf), page, size);
        const links = hasMore
          ? { pages: { next: `${url.origin}/v2/volumes?page=${page + 1}&per_page=${size}` } }
          : {};
        return [200, { volumes: items, links, meta: { total: bed.volumes.length } }];
      },
      'GET /v2/droplets/(\\d+)'(id) {
        const host = find(bed.hosts, id);
        if (!host) return missing;
        const v4 = [
          { ip_address: '192.0.2.1', type: 'public' },
          { ip_address: host.address, type: 'private' },
        ];
        return [200, { droplet: { id: host.number, status: 'active', networks: { v4, v6: [] } } }];
      },
      'POST /v2/volumes/([^/]+)/actions'(id) {
        const volume = bed.volumes.find((each) => idOf(each) === id);
        const host = find(bed.hosts, JSON.parse(asked.body).droplet_id);
        if (!volume || !host || volume.zone !== host.zone) return missing;
        if (volume.holder) return error(422, 'unprocessable_entity', 'This volume is already attached');
        if (bed.isBusy(host))
          return error(422, 'unprocessable_entity', 'Droplet already has a pending event.');
        return [202, actionOf(bed.beginAttach(volume, host))];
      },
      'GET /v2/volumes/[^/]+/actions/(\\d+)': (id) => [200, actionOf(find(bed.operations, id))],
    });
  },
};
