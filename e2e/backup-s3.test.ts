import { startMinio } from '../test/parts/minio.js';
import { needs } from '../test/parts/needs.js';
import { refuse, startS3Front } from '../test/store/s3-front.js';
import { backupStory } from './harness/backup-story.js';

describe('a cluster with a locked bucket', function () {
  needs('minio');
  this.timeout(300_000).bail(true);
  let minio, front;
  backupStory({
    async options() {
      minio = await startMinio();
      front = await startS3Front(minio.endpoint);
      const storeUrl = `s3://${await minio.bucket({ locked: true })}/main`;
      return { storeUrl, env: { ...minio.env, S3_ENDPOINT: front.endpoint } };
    },
    denyUploads(_cluster, denied) {
      front.intercept = ({ method, url }, response) =>
        denied && method !== 'GET' && url.includes('etcd.backup.gz') && refuse(response, 403, 'AccessDenied');
    },
    lock() {},
  });
  after(async () => {
    front?.stop();
    await minio?.stop();
  });
});
