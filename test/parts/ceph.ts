import { execFile, spawn } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { CreateBucketCommand, S3Client } from '@aws-sdk/client-s3';
import { until } from '../../e2e/harness/until.js';
import { CEPH_ROOT } from './programs.js';
import { claimSubnet } from './subnet.js';

const credentials = { accessKeyId: 'testing', secretAccessKey: 'testing123' };
const LIBRARIES = path.join(CEPH_ROOT, 'usr/lib/x86_64-linux-gnu');

/** One monitor and one disk in memory. How the gateway answers S3 is left at Ceph's defaults. */
const settings = (directory: string, address: string) => `[global]
fsid = ${randomUUID()}
mon host = v2:${address}:3300
public addr = ${address}
cluster addr = ${address}
auth cluster required = none
auth service required = none
auth client required = none
ms mon client mode = crc
run dir = ${directory}
admin socket =
crash dir = ${directory}
log file =
mon cluster log file = /dev/null
mon data = ${directory}/mon
mon data avail crit = 0
paxos propose interval = 0.01
paxos min wait = 0.01
osd data = ${directory}/osd
osd objectstore = memstore
osd pool default size = 1
osd pool default pg num = 1
osd pool default pgp num = 1
osd class dir = ${LIBRARIES}/rados-classes
plugin dir = ${LIBRARIES}/ceph
erasure code dir = ${LIBRARIES}/ceph/erasure-code
rgw data = ${directory}
rgw frontends = beast endpoint=${address}:7480
rgw thread pool size = 16
`;

/** Starts Ceph and its S3 gateway on a loopback address of their own. */
export async function startCeph() {
  const directory = await mkdtemp(path.join(tmpdir(), 'ceph-'));
  const address = `${await claimSubnet('loopback')}.1`;
  const endpoint = `http://${address}:7480`;
  await writeFile(`${directory}/ceph.conf`, settings(directory, address));
  await mkdir(`${directory}/osd`);

  // Through the part's own loader, so that nothing depends on this system's libraries.
  const loader = path.join(CEPH_ROOT, 'lib/x86_64-linux-gnu/ld-linux-x86-64.so.2');
  const libraries = [path.dirname(loader), LIBRARIES, `${LIBRARIES}/ceph`, `${CEPH_ROOT}/usr/lib`].join(':');
  const command = (program, args) => [
    '--library-path',
    libraries,
    `${CEPH_ROOT}/usr/bin/${program}`,
    ...args,
  ];
  const options = { env: { CEPH_CONF: `${directory}/ceph.conf`, PATH: process.env.PATH }, cwd: directory };
  const run = (program, ...args) =>
    promisify(execFile)(loader, command(program, args), { ...options, timeout: 120_000 });
  const servers = [];
  let output = '';
  function serve(program, ...args) {
    const dying = ['--pdeathsig', 'KILL', loader, ...command(program, ['-f', ...args])];
    const server = spawn('setpriv', dying, options);
    for (const stream of [server.stdout, server.stderr]) stream.on('data', (text) => (output += text));
    servers.push({ server, exited: once(server, 'exit') });
  }
  const client = new S3Client({ endpoint, region: 'us-east-1', credentials, forcePathStyle: true });

  async function stop() {
    client.destroy();
    await Promise.all(servers.map(({ server, exited }) => (server.kill('SIGKILL'), exited)));
    await rm(directory, { recursive: true, force: true });
  }

  try {
    await run('ceph-mon', '--id=a', '--mkfs');
    serve('ceph-mon', '--id=a');
    await run('ceph-osd', '--id=0', '--mkfs', '--no-mon-config');
    serve('ceph-osd', '--id=0');
    const keys = [`--access-key=${credentials.accessKeyId}`, `--secret=${credentials.secretAccessKey}`];
    await run('radosgw-admin', 'user', 'create', '--uid=testing', '--display-name=testing', ...keys);
    serve('radosgw');
    await until('the gateway', async () => (await fetch(endpoint)).ok, { timeoutMs: 120_000 });
  } catch (cause) {
    await stop();
    throw new Error(`Ceph did not start: ${cause.message}\n${output}`, { cause });
  }

  async function bucket() {
    const Bucket = `test-${randomBytes(6).toString('hex')}`;
    await client.send(new CreateBucketCommand({ Bucket }));
    return Bucket;
  }

  const env = {
    S3_ENDPOINT: endpoint,
    S3_ACCESS_KEY_ID: credentials.accessKeyId,
    S3_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  return { endpoint, env, client, bucket, stop };
}
