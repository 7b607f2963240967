// Azure Resource Manager and the instance metadata service, after Azure's REST API specifications.
import type { CloudBed, Fake, Host, Volume } from './bed.js';
import { type Answer, type Asked, route } from './http.js';

const SUBSCRIPTION = '/subscriptions/00000000-1111-2222-3333-444444444444';
const COMPUTE = `${SUBSCRIPTION}/resourceGroups/Test.K8s.Local/providers/Microsoft.Compute`;
const zoneOf = ({ zone }: Volume | Host) => String(' abc'.indexOf(zone));
const nameOf = ({ member, role, cluster }: Volume) => `${member}.etcd-${role}.${cluster}`;
const diskId = (volume: Volume) => `${COMPUTE}/disks/${nameOf(volume)}`;
const scaleSetOf = ({ zone }: Host) => `Control_Plane-${zone}.masters`;
const vmName = (host: Host) => `${scaleSetOf(host)}_${host.number}`;
const vmsOf = (host: Host) => `${COMPUTE}/virtualMachineScaleSets/${scaleSetOf(host)}/virtualMachines`;
/** Azure spells a resource group as it pleases. */
const shouted = (id: string) => id.replace('Test.K8s.Local', 'TEST.K8S.LOCAL');
const same = (one: string, other: string) => one.toLowerCase() === other.toLowerCase();
const error = (status: number, code: string, message: string): Answer => [
  status,
  { error: { code, message } },
];
const heldElsewhere = (volume: Volume) => ({
  code: 'ConflictingUserInput',
  message: `Cannot attach the disk ${nameOf(volume)} because it is already attached to another VM.`,
});

function diskOf(volume: Volume) {
  const { member, role, cluster, holder } = volume;
  const { properties, ...fields } = volume.fields as { properties?: object };
  return {
    ...{ id: shouted(diskId(volume)), name: nameOf(volume), type: 'Microsoft.Compute/disks' },
    ...{ location: 'eastus', zones: [zoneOf(volume)], sku: { name: 'StandardSSD_LRS' } },
    tags: {
      [`kubernetes.io_cluster_${cluster}`]: 'owned',
      'K8s.io_role_control-plane': '1',
      [`k8s.io_etcd_${role}`]: `${member}/a,b,c`,
    },
    ...(holder && { managedBy: `${vmsOf(holder)}/${vmName(holder)}` }),
    properties: {
      ...{ creationData: { createOption: 'Empty' }, diskSizeGB: 20, uniqueId: `unique-${volume.number}` },
      diskState: holder ? 'Attached' : 'Unattached',
      ...properties,
    },
    ...fields,
  };
}

/** The VM's model has a disk from the moment that an update is accepted, and keeps it if that fails. */
function pendingOn(bed: CloudBed, host: Host) {
  return bed.operations.filter((each) => each.host === host && each.state !== 'done' && each.lun);
}

function slotsOf(bed: CloudBed, host: Host) {
  const coming = pendingOn(bed, host);
  return [...bed.heldBy(host).map((volume) => ({ volume, lun: volume.slot })), ...coming].map(
    ({ volume, lun }) => ({
      ...{ lun: Number(lun), name: nameOf(volume), createOption: 'Attach', caching: 'None' },
      managedDisk: { id: diskId(volume), storageAccountType: 'StandardSSD_LRS' },
    }),
  );
}

function vmOf(bed: CloudBed, host: Host) {
  const storageProfile = {
    osDisk: { createOption: 'FromImage', osType: 'Linux' },
    dataDisks: slotsOf(bed, host),
  };
  const hasFailed = pendingOn(bed, host).some(({ state }) => state === 'lost');
  const properties = { provisioningState: hasFailed ? 'Failed' : 'Succeeded', storageProfile };
  return {
    ...{ id: `${vmsOf(host)}/${host.number}`, name: vmName(host), instanceId: String(host.number) },
    ...{ location: 'eastus', etag: `"${host.version}"`, properties },
  };
}

/** The list in the request replaces the VM's: a disk that it leaves out is detached. */
function update(bed: CloudBed, host: Host, { headers, body, url }: Asked): Answer {
  const { etag } = vmOf(bed, host);
  if ((headers['if-match'] ?? etag) !== etag)
    return error(412, 'PreconditionFailed', 'The ETag does not match.');
  const wanted = JSON.parse(body).properties.storageProfile.dataDisks.map(({ lun, managedDisk }) => ({
    lun: String(lun),
    volume: bed.volumes.find((each) => same(diskId(each), managedDisk.id)),
  }));
  if (new Set(wanted.map(({ lun }) => lun)).size < wanted.length)
    return error(400, 'InvalidParameter', 'A disk at that LUN already exists.');
  const taken = wanted.find(({ volume }) => (volume.holder ?? host) !== host);
  if (taken) return [409, { error: heldElsewhere(taken.volume) }];
  for (const failed of pendingOn(bed, host)) if (failed.state === 'lost') failed.lun = undefined;
  const known = slotsOf(bed, host);
  const added = wanted.find(({ volume }) => !known.some(({ name }) => name === nameOf(volume)));
  if (added && added.volume.zone !== host.zone)
    return error(400, 'BadRequest', 'The disk is in another zone.');
  host.version += 1;
  for (const held of bed.heldBy(host))
    if (!wanted.some(({ volume }) => volume === held)) held.holder = undefined;
  if (!added) return [200, vmOf(bed, host)];
  const { number } = Object.assign(bed.beginAttach(added.volume, host, added.lun), { lun: added.lun });
  const operation = `${url.origin}${SUBSCRIPTION}/providers/Microsoft.Compute/locations/eastus/operations/${number}`;
  return [200, vmOf(bed, host), { 'azure-asyncoperation': `${operation}${url.search}` }];
}

/** A token that Azurite takes: it checks the claims, and not the signature. */
function storageToken(aud: string): string {
  const now = Math.floor(Date.now() / 1000);
  const claims = {
    aud,
    iss: 'https://sts.windows.net/tenant/',
    iat: now - 60,
    nbf: now - 60,
    exp: now + 3600,
  };
  const parts = [{ alg: 'RS256', typ: 'JWT' }, claims, 'unsigned'];
  return parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
}

export const azure: Fake = {
  provider: 'azure',
  selector: (role) => ({
    volumeNameTag: `k8s.io_etcd_${role}`,
    volumeTags: [
      `k8s.io_etcd_${role}`,
      'k8s.io_role_control-plane=1',
      'kubernetes.io_cluster_test.k8s.local=owned',
    ],
  }),
  env: ({ api, metadata }) => ({
    AZURE_RESOURCE_MANAGER_ENDPOINT: api,
    AZURE_POD_IDENTITY_AUTHORITY_HOST: metadata,
  }),
  unauthorized: error(401, 'ExpiredAuthenticationToken', 'The access token has expired.'),
  throttled: (waitSeconds) => [
    429,
    { error: { code: 'OperationNotAllowed', message: 'Too many requests have been received.' } },
    { 'retry-after': String(waitSeconds) },
  ],
  link: ({ slot }) => `/dev/disk/azure/scsi1/lun${slot}`,

  metadata(bed, host, asked) {
    const { headers, query } = asked;
    if (headers.metadata?.toLowerCase() !== 'true' || !query['api-version'])
      return [400, { error: 'Bad request.' }];
    const dataDisks = bed
      .heldBy(host)
      .map((volume) => ({ lun: volume.slot, name: nameOf(volume), managedDisk: { id: diskId(volume) } }));
    const compute = {
      ...{ name: vmName(host), vmScaleSetName: scaleSetOf(host), resourceGroupName: 'test.k8s.local' },
      ...{ subscriptionId: SUBSCRIPTION.split('/')[2], location: 'EastUS', zone: zoneOf(host) },
      storageProfile: { dataDisks },
    };
    const ipAddress = [{ privateIpAddress: host.address, publicIpAddress: '' }];
    return route(asked, {
      'GET /metadata/instance': () => [200, { compute, network: { interface: [{ ipv4: { ipAddress } }] } }],
      'GET /metadata/identity/oauth2/token/?': () => [
        200,
        {
          access_token: query.resource === bed.api.url ? bed.token : storageToken(query.resource),
          ...{ expires_in: '3599', expires_on: String(Math.floor(Date.now() / 1000) + 3599) },
          ...{ resource: query.resource, token_type: 'Bearer' },
        },
      ],
    });
  },

  api(bed, asked) {
    const { url, query } = asked;
    if (!query['api-version'])
      return error(400, 'MissingApiVersionParameter', 'The api-version is required.');
    const vm = `(${COMPUTE}/virtualMachineScaleSets/[^/]+/virtualMachines/\\d+)`;
    const withHost = (answer: (host: Host) => Answer) => (id: string) => {
      const host = bed.hosts.find((each) => same(`${vmsOf(each)}/${each.number}`, id));
      return host ? answer(host) : error(404, 'NotFound', 'The entity was not found in this Azure location.');
    };
    const nic = (primary: boolean, privateIPAddress: string) => ({
      properties: { primary, ipConfigurations: [{ properties: { primary: true, privateIPAddress } }] },
    });
    return route(asked, {
      [`GET ${SUBSCRIPTION}/providers/Microsoft.Compute/disks`]() {
        const number = Number(query.$skiptoken ?? 1);
        const { items, hasMore } = bed.page(bed.volumes.map(diskOf), number, 1000);
        const nextLink = `${url.origin}${url.pathname}?api-version=${query['api-version']}&%24skiptoken=${number + 1}`;
        return [200, { value: items, ...(hasMore && { nextLink }) }];
      },
      [`GET (${COMPUTE}/disks/[^/]+)`]: (id) => [
        200,
        diskOf(bed.volumes.find((each) => same(diskId(each), id))),
      ],
      [`GET ${vm}`]: withHost((host) => [200, vmOf(bed, host)]),
      [`PUT ${vm}`]: withHost((host) => update(bed, host, asked)),
      [`GET ${vm}/networkInterfaces`]: withHost(({ address }) => [
        200,
        { value: [nic(false, '192.0.2.1'), nic(true, address)] },
      ]),
      [`GET ${SUBSCRIPTION}/providers/Microsoft.Compute/locations/eastus/operations/(\\d+)`](id) {
        const { state, volume } = bed.operations.find(({ number }) => number === Number(id));
        const status = { running: 'InProgress', done: 'Succeeded', lost: 'Failed' }[state];
        return [200, { name: id, status, ...(state === 'lost' && { error: heldElsewhere(volume) }) }];
      },
    });
  },
};
