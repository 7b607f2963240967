import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect } from 'chai';
import { openStore } from '../../src/store/open.js';
import { s3Settings } from '../../src/store/s3/settings.js';
import { parseStoreUrl } from '../../src/store/store-url.js';
import { fails } from './contract.js';

describe('opening a store', () => {
  it('reads URLs as people type them', () => {
    for (const url of ['s3://bucket/a/b', ' S3://bucket//a/b/ \r']) {
      expect(parseStoreUrl(url)).to.deep.equal({
        kind: 's3',
        scheme: 's3',
        bucket: 'bucket',
        prefix: 'a/b/',
      });
    }
    expect(parseStoreUrl('s3://bucket').prefix).to.equal('');
    for (const url of ['/mnt/a b', 'file:///mnt/a b']) {
      expect(parseStoreUrl(url)).to.deep.equal({ kind: 'file', root: '/mnt/a b' });
    }
  });

  it('says what is wrong with the others', () => {
    for (const [url, problem] of [
      ['swift://container/a', 'Swift, which ignores conditions on writes'],
      ['GS:/bucket', 'lacks the //'],
      ['https://example.com/a', 'unknown scheme https://'],
      ['s3:/bucket', 'lacks the //'],
      ['s3:///a', 'bucket name'],
      ['s3://id:secret@bucket/a', '"s3://***@bucket/a"'],
      ['s3://bucket/../a', '".."'],
      [' ', 'is empty'],
      [`s3:${'//:'.repeat(20_000)}`, 'bucket name'],
    ]) {
      expect(() => parseStoreUrl(url))
        .to.throw(problem)
        .with.property('code', 'usage');
    }
  });

  it("takes the other clouds' S3 only with its endpoint, and keeps the scheme", async () => {
    const env = { S3_ENDPOINT: 'http://127.0.0.1:1', S3_ACCESS_KEY_ID: 'id', S3_SECRET_ACCESS_KEY: 's' };
    for (const scheme of ['do', 'hos', 'scw', 'linode']) {
      const url = `${scheme}://bucket/a`;
      expect((await openStore(url, { env })).url).to.equal(url);
      await fails(
        openStore(url, { env: { AWS_ENDPOINT_URL: env.S3_ENDPOINT } }),
        'usage',
        'needs S3_ENDPOINT',
      );
    }
  });

  it("makes a file store's root only when asked", async () => {
    const parent = mkdtempSync(path.join(tmpdir(), 'open-store-'));
    const root = path.join(parent, 'a/b');
    try {
      await openStore(root, { env: {} });
      expect(existsSync(root)).to.equal(false);
      await openStore(root, { env: {}, create: true });
      expect(existsSync(root)).to.equal(true);
    } finally {
      rmSync(parent, { recursive: true });
    }
  });

  it('checks the S3 variables, and heeds those of an endpoint only with one', () => {
    const endpoint = { S3_ENDPOINT: 'http://127.0.0.1:1', S3_ACCESS_KEY_ID: 'id' };
    expect(() => s3Settings(endpoint)).to.throw('S3_SECRET_ACCESS_KEY is not');
    expect(() => s3Settings({ S3_ENDPOINT: 'minio:9000' })).to.throw('S3_ENDPOINT is not an http');
    expect(() => s3Settings({ KOPS_STATE_S3_ACL: 'mine' })).to.throw('no canned ACL');
    const env = {
      S3_REGION: 'x',
      S3_ACCESS_KEY_ID: 'id',
      S3_SECRET_ACCESS_KEY: 's',
      AWS_REGION: 'eu-west-1',
    };
    expect(s3Settings(env)).to.include({ region: 'eu-west-1', credentials: undefined, dualStack: true });
    expect(s3Settings({ ...env, ...endpoint })).to.include({
      region: 'x',
      dualStack: false,
      askMetadata: false,
    });
  });
});
