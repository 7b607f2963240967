import { execFileSync, spawn } from 'node:child_process';
import { randomBytes, randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import {
  CreateBucketCommand,
  PutBucketVersioningCommand,
  PutObjectCommand,
  PutObjectLockConfigurationCommand,
  S3Client,
} from '@aws-sdk/client-s3';
import { loopbackAddress } from './plain-etcd.js';
import { partPath } from './programs.js';

const credentials = { accessKeyId: 'testing', secretAccessKey: 'testing123' };

export type Minio = Awaited<ReturnType<typeof startMinio>>;

/** Starts MinIO on a loopback address of its own. With `kmsKeyId` it has that key, and so can encrypt. */
export async function startMinio({ kmsKeyId }: { kmsKeyId?: string } = {}) {
  const directory = await mkdtemp(path.join(tmpdir(), 'minio-'));
  const address = `${loopbackAddress()}:${randomInt(20_000, 30_000)}`;
  const endpoint = `http://${address}`;
  const server = spawn(
    partPath('minio', 'minio'),
    ['server', '--quiet', '--certs-dir', `${directory}/certs`, '--address', address, `${directory}/data`],
    {
      env: {
        HOME: directory,
        PATH: process.env.PATH,
        MINIO_ROOT_USER: credentials.accessKeyId,
        MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
        MINIO_BROWSER: 'off',
        MINIO_UPDATE: 'off',
        ...(kmsKeyId && { MINIO_KMS_SECRET_KEY: `${kmsKeyId}:${randomBytes(32).toString('base64')}` }),
      },
    },
  );
  let output = '';
  for (const stream of [server.stdout, server.stderr]) stream.on('data', (text) => (output += text));
  server.on('error', (error) => (output += error.message));
  const running = () => server.exitCode === null && server.signalCode === null;
  const client = new S3Client({ endpoint, region: 'us-east-1', credentials, forcePathStyle: true });

  const stop = async () => {
    client.destroy();
    if (running() && server.kill('SIGKILL')) await once(server, 'exit');
    await rm(directory, { recursive: true, force: true });
  };

  const healthy = () =>
    fetch(`${endpoint}/minio/health/cluster`).then(
      ({ ok }) => ok,
      () => false,
    );
  for (const deadline = Date.now() + 50_000; !(await healthy()); await delay(50)) {
    if (running() && Date.now() < deadline) continue;
    await stop();
    throw new Error(`MinIO did not start:\n${output}`);
  }

  /** Makes a bucket and returns its name. A locked one keeps every version for a day. */
  const bucket = async ({ versioned = false, locked = false } = {}) => {
    const Bucket = `test-${randomBytes(6).toString('hex')}`;
    await client.send(new CreateBucketCommand({ Bucket, ObjectLockEnabledForBucket: locked || undefined }));
    if (locked) {
      const Rule = { DefaultRetention: { Mode: 'COMPLIANCE', Days: 1 } } as const;
      const ObjectLockConfiguration = { ObjectLockEnabled: 'Enabled', Rule } as const;
      await client.send(new PutObjectLockConfigurationCommand({ Bucket, ObjectLockConfiguration }));
    } else if (versioned) {
      await client.send(
        new PutBucketVersioningCommand({ Bucket, VersioningConfiguration: { Status: 'Enabled' } }),
      );
    }
    return Bucket;
  };

  /** Stores many objects with one request, as an archive that MinIO unpacks. */
  const putAll = async (Bucket: string, folder: string, objects: Record<string, string>) => {
    const cwd = await mkdtemp(path.join(directory, 'objects-'));
    const files = Object.keys(objects).map((key) => path.join(folder, key));
    for (const [at, body] of Object.values(objects).entries()) {
      await mkdir(path.dirname(path.join(cwd, files[at])), { recursive: true });
      await writeFile(path.join(cwd, files[at]), body);
    }
    const Body = execFileSync('tar', ['--create', '--file=-', ...files], { cwd, maxBuffer: 1e8 });
    const Metadata = { 'snowball-auto-extract': 'true' };
    await client.send(new PutObjectCommand({ Bucket, Key: 'all.tar', Body, Metadata }));
  };

  /** For daemons, the ctl and `openStore`. */
  const env = {
    S3_ENDPOINT: endpoint,
    S3_ACCESS_KEY_ID: credentials.accessKeyId,
    S3_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  return { endpoint, env, client, process: server, bucket, putAll, stop };
}
