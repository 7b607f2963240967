import { expect } from 'chai';
import { onAwsAttempt } from '../../../src/runtime/aws-attempts.js';
import { openStore } from '../../../src/store/open.js';
import { refuse, startS3Front } from '../../store/s3-front.js';

describe('requests to AWS', () => {
  let front, store, unsubscribe, seen;
  beforeEach(async () => {
    front = await startS3Front('');
    const env = { S3_ENDPOINT: front.endpoint, S3_ACCESS_KEY_ID: 'testing', S3_SECRET_ACCESS_KEY: 'testing' };
    store = await openStore('s3://bucket/main', { env });
    seen = [];
    unsubscribe = onAwsAttempt(({ service, operation, result }) =>
      seen.push(`${service} ${operation} ${result}`),
    );
  });
  afterEach(() => [unsubscribe(), store.close(), front.stop()]);

  it("are told one by one, with the SDK's retries", async () => {
    const answers = [
      (response) => refuse(response, 503, 'SlowDown'),
      (response) => response.destroy(),
      (response) => refuse(response, 404, 'NoSuchKey'),
      (response) => refuse(response, 403, 'AccessDenied'),
      (response) => response.writeHead(200, { etag: '"1"' }).end('text'),
    ];
    front.intercept = (_request, response) => answers.shift()(response);
    while (answers.length > 0) await store.get('key').catch(() => {});
    expect(seen).to.deep.equal(
      ['throttled', 'failed', 'rejected', 'denied', 'ok'].map((result) => `s3 GetObject ${result}`),
    );
  });
});
