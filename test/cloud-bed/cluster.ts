// Built daemons on a fake cloud's hosts, with real etcd and the store that kOps uses on that cloud.
import { AwsCluster, minioStore } from '../aws-bed/cluster.js';
import { ACCOUNT, startAzurite } from '../parts/azurite.js';
import type { CloudBed } from './bed.js';
import { serverCertificate } from './certificate.js';
import { FakeGcs } from './gcs.js';

/** On GCE and Azure, the hosts have only the tokens that their metadata gives them. */
const STORES = {
  async gce(bed: CloudBed) {
    const gcs = await FakeGcs.start(bed.address);
    bed.onClose(gcs.server.close);
    gcs.token = () => bed.token;
    const env = { CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE: `${gcs.server.url}/storage/v1/` };
    const operator = await bed.launch();
    return { url: `gs://${gcs.bucket()}/backups/etcd/main`, env, ctlEnv: { ...operator.env, ...env } };
  },
  async azure(bed: CloudBed) {
    const identity = serverCertificate(bed.dir, `IP:${bed.address}`);
    const azurite = await startAzurite(bed.address, identity);
    bed.onClose(azurite.stop);
    const ctlEnv = { ...azurite.env, AZURE_STORAGE_ACCOUNT: ACCOUNT, NODE_EXTRA_CA_CERTS: identity.certFile };
    const url = `azureblob://${await azurite.container()}/backups/etcd/main`;
    return { url, env: { ...ctlEnv, AZURE_STORAGE_KEY: '' }, ctlEnv };
  },
  hetzner: (bed: CloudBed) => minioStore(bed, 'hos'),
  do: (bed: CloudBed) => minioStore(bed, 'do'),
};

/** The spec asks for three members. No host runs yet. */
export async function cloudCluster(bed: CloudBed): Promise<AwsCluster> {
  const cluster = new AwsCluster(bed, (host) => bed.selector(host));
  await cluster.configure(3, await STORES[bed.fake.provider](bed));
  return cluster;
}
