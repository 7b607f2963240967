// Compute Engine, after its discovery document (compute v1), and its metadata server.
import type { CloudBed, Fake, Host, Operation, Volume } from './bed.js';
import { type Answer, type Asked, route } from './http.js';

const PROJECT = 'https://www.googleapis.com/compute/v1/projects/test-project';
const ZONES = ['europe-west1-b', 'us-test1-a', 'us-test1-b', 'us-test1-c', 'us-test10-a'];
const zoneOf = ({ zone }: Volume | Host) => `us-test1-${zone}`;
const nameOf = ({ member, role, cluster }: Volume) =>
  `${member}-etcd-${role}-${cluster.replaceAll('.', '-')}`;
const diskUrl = (volume: Volume) => `${PROJECT}/zones/${zoneOf(volume)}/disks/${nameOf(volume)}`;
const hostUrl = (host: Host) => `${PROJECT}/zones/${zoneOf(host)}/instances/host-${host.number}`;

export function googleError(code: number, reason: string, message: string): Answer {
  return [code, { error: { code, message, errors: [{ message, domain: 'global', reason }] } }];
}

/** Google's partial responses, as far as `a,b,items(c,d)`. */
export function withFields(body: object, fields: string | undefined): object {
  if (!fields) return body;
  const picked = [...fields.matchAll(/(\w+)(?:\((.*?)\))?/g)].map(([, name, inner]) => [
    name,
    inner ? body[name]?.map((item) => withFields(item, inner)) : body[name],
  ]);
  return Object.fromEntries(picked);
}

function list(bed: CloudBed, { query }: Asked, kind: string, all: object[]): Answer {
  const number = Number(query.pageToken?.replace('page+', '') ?? 1);
  const { items, hasMore } = bed.page(all, number, 500);
  const body = {
    kind,
    ...(items.length > 0 && { items }),
    ...(hasMore && { nextPageToken: `page+${number + 1}` }),
  };
  return [200, withFields(body, query.fields)];
}

function diskOf(volume: Volume) {
  const { member, role, cluster, holder } = volume;
  return {
    ...{
      kind: 'compute#disk',
      id: `900${volume.number}`,
      name: nameOf(volume),
      status: 'READY',
      sizeGb: '20',
    },
    ...{ zone: `${PROJECT}/zones/${zoneOf(volume)}`, selfLink: diskUrl(volume) },
    labels: {
      'k8s-io-cluster-name': cluster.replaceAll('.', '-'),
      'k8s-io-role-master': 'master',
      [`k8s-io-etcd-${role}`]: `${member}-2f${member}`,
    },
    ...(holder && { users: [hostUrl(holder)] }),
    ...volume.fields,
  };
}

function inUse(volume: Volume): string {
  return `The disk resource '${diskUrl(volume)}' is already being used by '${volume.holder && hostUrl(volume.holder)}'`;
}

function operationOf({ number, state, volume }: Operation) {
  const errors = [{ code: 'RESOURCE_IN_USE_BY_ANOTHER_RESOURCE', message: inUse(volume) }];
  return {
    ...{ kind: 'compute#operation', name: `operation-${number}`, operationType: 'attachDisk' },
    status: state === 'running' ? 'RUNNING' : 'DONE',
    ...(state === 'lost' && { error: { errors }, httpErrorStatusCode: 400 }),
  };
}

export const gce: Fake = {
  provider: 'gce',
  selector: (role) => ({
    volumeNameTag: `k8s-io-etcd-${role}`,
    volumeTags: ['k8s-io-cluster-name=test-k8s-local', `k8s-io-etcd-${role}`, 'k8s-io-role-master=master'],
  }),
  env: ({ api, metadata }) => ({
    GCE_METADATA_HOST: new URL(metadata).host,
    CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE: `${api}/compute/v1/`,
  }),
  unauthorized: googleError(401, 'authError', 'Request had invalid authentication credentials.'),
  throttled(waitSeconds) {
    const [status, body] = googleError(403, 'rateLimitExceeded', 'Rate Limit Exceeded');
    return [status, body, { 'retry-after': String(waitSeconds) }];
  },
  link: ({ slot }) => `/dev/disk/by-id/google-${slot}`,

  metadata(bed, host, { url, headers }) {
    if (headers['metadata-flavor'] !== 'Google') return [403];
    const value = {
      instance: 'name\nzone\n',
      'project/project-id': 'test-project',
      'instance/zone': `projects/123456/zones/${zoneOf(host)}`,
      'instance/name': `host-${host.number}`,
      'instance/network-interfaces/0/ip': host.address,
      'instance/service-accounts/default/token': {
        access_token: bed.token,
        expires_in: 3599,
        token_type: 'Bearer',
      },
    }[url.pathname.replace('/computeMetadata/v1/', '')];
    return [value ? 200 : 404, value, { 'metadata-flavor': 'Google' }];
  },

  api(bed, asked) {
    const zones = '/compute/v1/projects/test-project/zones';
    const missing = googleError(404, 'notFound', `The resource '${asked.url.pathname}' was not found`);
    const hostAt = (zone, name) =>
      bed.hosts.find((host) => hostUrl(host).endsWith(`/${zone}/instances/${name}`));
    return route(asked, {
      [`GET ${zones}`]: () =>
        list(
          bed,
          asked,
          'compute#zoneList',
          ZONES.map((name) => ({ kind: 'compute#zone', name, status: 'UP' })),
        ),
      [`GET ${zones}/([^/]+)/disks`]: (zone) =>
        list(bed, asked, 'compute#diskList', bed.volumes.filter((each) => zoneOf(each) === zone).map(diskOf)),
      [`GET ${zones}/([^/]+)/instances/([^/]+)`](zone, name) {
        const host = hostAt(zone, name);
        if (!host) return missing;
        const disks = [
          { source: `${PROJECT}/zones/${zone}/disks/${name}`, deviceName: 'persistent-disk-0', boot: true },
          ...bed
            .heldBy(host)
            .map((volume) => ({ source: diskUrl(volume), deviceName: volume.slot, boot: false })),
        ];
        const networkInterfaces = [{ name: 'nic0', networkIP: host.address }];
        return [
          200,
          withFields({ kind: 'compute#instance', name, disks, networkInterfaces }, asked.query.fields),
        ];
      },
      [`POST ${zones}/([^/]+)/instances/([^/]+)/attachDisk`](zone, name) {
        const { source, deviceName = 'persistent-disk-1' } = JSON.parse(asked.body);
        const host = hostAt(zone, name);
        const volume = bed.volumes.find(
          (each) => diskUrl(each).endsWith(`/${source}`) && zoneOf(each) === zone,
        );
        if (!host || !volume) return missing;
        if (volume.holder) return googleError(400, 'resourceInUseByAnotherResource', inUse(volume));
        return [200, operationOf(bed.beginAttach(volume, host, deviceName))];
      },
      [`GET ${zones}/[^/]+/operations/operation-(\\d+)`]: (id) => [
        200,
        operationOf(bed.operations.find(({ number }) => number === Number(id))),
      ],
    });
  },
};
