import { buffer } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { GetObjectCommand, ListMultipartUploadsCommand } from '@aws-sdk/client-s3';
import { startMinio } from '../test/parts/minio.js';
import { needs } from '../test/parts/needs.js';
import { refuse, startS3Front } from '../test/store/s3-front.js';
import { backupStory } from './harness/backup-story.js';
import { loneMemberStory } from './harness/lone-member-story.js';
import type { Pace, StoreBed } from './harness/store-bed.js';

describe('with a bucket', function () {
  needs('minio');
  this.timeout(300_000).bail(true);
  let minio, front, Bucket;
  let pace: Pace;
  before(async () => {
    minio = await startMinio();
    front = await startS3Front(minio.endpoint);
  });
  after(async () => {
    front?.stop();
    await minio?.stop();
  });

  async function trickle(url: string, response): Promise<void> {
    const Key = decodeURIComponent(url.split('?')[0]).slice(`/${Bucket}/`.length);
    const body = await buffer((await minio.client.send(new GetObjectCommand({ Bucket, Key }))).Body);
    response.writeHead(200, { 'content-length': body.length }).flushHeaders();
    for (let sent = 0; sent < body.length && !response.destroyed; await delay(100))
      if (pace !== 'never') response.write(body.subarray(sent, (sent += 8192)));
    response.end();
  }

  const bed: StoreBed = {
    async options({ locked }) {
      Bucket = await minio.bucket({ locked });
      return { storeUrl: `s3://${Bucket}/main`, env: { ...minio.env, S3_ENDPOINT: front.endpoint } };
    },
    denyUploads(_cluster, denied) {
      front.intercept = ({ method, url }, response) =>
        denied && method !== 'GET' && url.includes('etcd.backup.gz') && refuse(response, 403, 'AccessDenied');
    },
    lock() {},
    paceDownloads(_cluster, wanted) {
      pace = wanted;
      front.intercept = ({ method, url }, response) =>
        pace !== 'freely' && method === 'GET' && url.includes('etcd.backup.gz') && trickle(url, response);
    },
    unfinishedUploads: async () =>
      (await minio.client.send(new ListMultipartUploadsCommand({ Bucket }))).Uploads?.length ?? 0,
  };
  describe('three members, under an object lock', () => backupStory(bed));
  describe('a lone member', () => loneMemberStory(bed));
});
