import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { expect } from 'chai';
import { loadOptions } from '../../src/options/load-options.js';
import { openMirror } from '../../src/options/other-store.js';
import { failure } from '../archive/workbench.js';
import { scratchDir } from '../ctl/run-ctl.js';

describe("the mirror's settings", () => {
  const scratch = scratchDir();
  const load = (flags) => {
    const all = Object.entries({ 'cluster-name': 'etcd', 'data-dir': '/data', ...flags });
    return loadOptions(
      new Map(all.map(([name, text]) => [name, { texts: [text], origin: `--${name}` }])),
      {},
    );
  };

  it('refuse the first store, and a place inside it or around it', async () => {
    for (const [first, second] of [
      ['s3://one/main', 's3://one/main/'],
      ['s3://one/main', 's3://one'],
      ['/a', 'file:///a/b'],
    ])
      await failure(load({ 'backup-store': first, 'mirror-store': second }), 'usage', /the same place/);
    await failure(load({ 'backup-store': '/a', 'mirror-env-file': '/e' }), 'usage', /needs --mirror-store/);
    expect((await load({ 'backup-store': '/a', 'mirror-store': '/ab' })).mirrorStore).to.equal('/ab');
  });

  it("refuse the first store's URL unless their file names another service or account", async () => {
    const s3 = (port, key) =>
      `S3_ENDPOINT=http://127.0.0.1:${port}\nS3_ACCESS_KEY_ID=${key}\nS3_SECRET_ACCESS_KEY=x`;
    const loadBoth = (url, first, second) => {
      writeFileSync(scratch.path('first'), first);
      writeFileSync(scratch.path('second'), second);
      const files = { 'env-file': scratch.path('first'), 'mirror-env-file': scratch.path('second') };
      return load({ 'backup-store': url, 'mirror-store': url, ...files });
    };
    for (const [url, first, same, other] of [
      ['s3://one/main', s3(1, 'a'), s3('1/', 'a'), s3(2, 'a')],
      ['s3://one/main', s3(1, 'a'), s3(1, 'a'), s3(1, 'b')],
      ['s3://one/main', '', 'AWS_PROFILE=other\nAWS_REGION=eu-west-1', 'AWS_REGION=cn-north-1'],
      ['gs://one/main', '', 'GOOGLE_APPLICATION_CREDENTIALS=/key', 'STORAGE_EMULATOR_HOST=127.0.0.1:1'],
      ['azureblob://one/main', ...['aaa', 'aaa', 'bbb'].map((name) => `AZURE_STORAGE_ACCOUNT=${name}`)],
    ]) {
      await failure(loadBoth(url, first, same), 'usage', /the same place/);
      expect((await loadBoth(url, first, other)).mirrorStore).to.equal(url);
    }
  });

  it("take no endpoint or key from the first store's variables", async () => {
    const asked = [];
    const server = createServer(({ headers }, response) => {
      asked.push(/Credential=(\w+)/.exec(headers.authorization)[1]);
      response.writeHead(200, { etag: '"1"' }).end('found');
    }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const url = `http://127.0.0.1:${server.address().port}`;
    const env = {
      S3_ENDPOINT: url,
      S3_ACCESS_KEY_ID: 'first',
      S3_SECRET_ACCESS_KEY: 'x',
      AWS_EC2_METADATA_DISABLED: 'true',
    };
    writeFileSync(
      scratch.path('env'),
      `AWS_ENDPOINT_URL=${url}\r\nAWS_ACCESS_KEY_ID=second\r\nAWS_SECRET_ACCESS_KEY=y\r\n`,
    );
    try {
      for (const mirrorEnvFile of [undefined, scratch.path('env')]) {
        const mirror = await openMirror({ mirrorStore: 's3://bucket/main', mirrorEnvFile }, env);
        await mirror.get('key').finally(() => mirror.close());
      }
    } finally {
      server.close();
    }
    expect(asked).to.deep.equal(['first', 'second']);
  });
});
