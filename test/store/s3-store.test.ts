import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { buffer } from 'node:stream/consumers';
import {
  HeadObjectCommand,
  ListMultipartUploadsCommand,
  ListObjectVersionsCommand,
  PutBucketEncryptionCommand,
} from '@aws-sdk/client-s3';
import { expect } from 'chai';
import { deleteCommand, listCommands, queueRestore } from '../../src/store/commands.js';
import { openStore } from '../../src/store/open.js';
import { s3Settings } from '../../src/store/s3/settings.js';
import { S3Store } from '../../src/store/s3/store.js';
import { startMinio } from '../parts/minio.js';
import { needs } from '../parts/needs.js';
import { chunksOf, fails, keepsTheContract, keysOf, MIB } from './contract.js';
import { refuse, startS3Front } from './s3-front.js';

describe('the S3 store', () => {
  needs('minio');
  let minio, encrypting, front;
  const opened = [];
  before(async () => {
    await Promise.all([
      startMinio().then((started) => (minio = started)),
      startMinio({ kmsKeyId: 'backups' }).then((started) => (encrypting = started)),
    ]);
  });
  after(() => Promise.all([minio?.stop(), encrypting?.stop()]));
  beforeEach(async () => (front = await startS3Front(minio.endpoint)));
  afterEach(() => {
    for (const store of opened.splice(0)) store.close();
    front.stop();
  });

  async function open(bucket, env, kmsKeyId?) {
    opened.push(await openStore(`s3://${bucket}/etcd/main`, { env, kmsKeyId }));
    return opened.at(-1);
  }
  const viaFront = (extra = {}) => ({ ...minio.env, S3_ENDPOINT: front.endpoint, ...extra });
  const fronted = async (extra?) => open(await minio.bucket(), viaFront(extra));

  it("takes a profile from the environment that it is given, and never the process's keys", async () => {
    const [before, folder] = [process.env, mkdtempSync(`${tmpdir()}/profiles-`)];
    const keys = (name, id) =>
      `[${name}]\naws_access_key_id=${id}\naws_secret_access_key=${minio.env.S3_SECRET_ACCESS_KEY}\n`;
    writeFileSync(`${folder}/keys`, keys('default', 'usual') + keys('mirror', minio.env.S3_ACCESS_KEY_ID));
    const bucket = await minio.bucket();
    const put = async (env) =>
      (await open(bucket, { AWS_ENDPOINT_URL: front.endpoint, HOME: folder, ...env })).put('a', '');
    const own = { AWS_ACCESS_KEY_ID: 'other', AWS_SECRET_ACCESS_KEY: 'other' };
    process.env = { ...before, ...own, AWS_EC2_METADATA_DISABLED: 'true' };
    try {
      await put({ AWS_SHARED_CREDENTIALS_FILE: `${folder}/keys`, AWS_PROFILE: 'mirror' });
      await fails(put({ AWS_SHARED_CREDENTIALS_FILE: `${folder}/keys` }), 'denied');
      await fails(put({}), 'denied');
      const signers = front.requests.map(({ headers }) => /Credential=(\w+)/.exec(headers.authorization)[1]);
      expect([...new Set(signers)]).to.eql([minio.env.S3_ACCESS_KEY_ID, 'usual']);
    } finally {
      process.env = before;
      rmSync(folder, { recursive: true });
    }
  });
  const large = () => chunksOf(Buffer.alloc(9 * MIB));
  async function versions(Bucket) {
    const { Versions = [], DeleteMarkers = [] } = await minio.client.send(
      new ListObjectVersionsCommand({ Bucket }),
    );
    return [...Versions, ...DeleteMarkers].map(({ Key }) => Key);
  }

  keepsTheContract(async () => open(await minio.bucket(), minio.env));

  it('lists and deletes more than a page of objects', async () => {
    const bucket = await minio.bucket({ versioned: true });
    const store = await open(bucket, minio.env);
    const keys = Array.from({ length: 1005 }, (_, index) => `journal/${String(index).padStart(4, '0')}`);
    await minio.putAll(bucket, 'etcd/main', Object.fromEntries(keys.map((key) => [key, 'x'])));
    expect(await keysOf(store)).to.deep.equal(keys);
    expect(await store.delete(keys.slice(1))).to.deep.equal([]);
    expect(await versions(bucket)).to.deep.equal(['etcd/main/journal/0000']);
  }).timeout(120_000);

  it('deletes every version of a key', async () => {
    const bucket = await minio.bucket({ versioned: true });
    const store = await open(bucket, minio.env);
    for (const [key, body] of ['a1', 'a2', 'b1']) await store.put(key, body);
    expect(await store.delete(['a'])).to.deep.equal([]);
    expect(await versions(bucket)).to.deep.equal(['etcd/main/b']);
  });

  it('works in a locked bucket, where backups stay listed and commands still go away', async () => {
    const store = await open(await minio.bucket({ locked: true }), minio.env);
    await store.checkConditionalWrites();
    await store.checkConditionalWrites();
    await store.upload('backup/data', large());
    const [failure] = await store.delete(['backup/data']);
    expect(failure.key).to.equal('backup/data');
    expect(failure.reason).to.match(/WORM|locked/);
    expect(await keysOf(store, 'backup/')).to.deep.equal(['backup/data']);
    const spec = { memberCount: 3, etcdVersion: '3.5.16' };
    await deleteCommand(store, (await queueRestore(store, { backup: 'b', spec, wallMs: 0 })).key);
    expect((await listCommands(store)).commands).to.deep.equal([]);
  });

  it('encrypts with the KMS key given, else as the bucket says, else with AES256', async () => {
    const Bucket = await encrypting.bucket();
    const encryption = async (key, kmsKeyId?) => {
      const store = await open(Bucket, encrypting.env, kmsKeyId);
      await (key === 'large' ? store.upload(key, large()) : store.put(key, 'x'));
      const head = await encrypting.client.send(new HeadObjectCommand({ Bucket, Key: `etcd/main/${key}` }));
      return head.SSEKMSKeyId ?? head.ServerSideEncryption;
    };
    expect(await encryption('small')).to.equal('AES256');
    expect(await encryption('small', 'backups')).to.match(/:backups$/);
    expect(await encryption('large', 'backups')).to.match(/:backups$/);
    const Rules = [
      { ApplyServerSideEncryptionByDefault: { SSEAlgorithm: 'aws:kms', KMSMasterKeyID: 'backups' } },
    ];
    await encrypting.client.send(
      new PutBucketEncryptionCommand({ Bucket, ServerSideEncryptionConfiguration: { Rules } }),
    );
    expect(await encryption('small')).to.match(/:backups$/);
  });

  it('never drops a KMS key that the server cannot use', async () => {
    const store = await open(await minio.bucket(), minio.env, 'backups');
    await fails(store.put('a', 'x'), 'unavailable', 'KMS');
    expect(await keysOf(store)).to.deep.equal([]);
  });

  it('sends a small upload as one request, with the ACL', async () => {
    const store = await fronted({ KOPS_STATE_S3_ACL: ' private ' });
    await store.put('first', 'x');
    front.requests.length = 0;
    await store.upload('small', chunksOf(Buffer.alloc(MIB)));
    expect(front.requests.map(({ method, headers }) => [method, headers['x-amz-acl']])).to.deep.equal([
      ['PUT', 'private'],
    ]);
  });

  it('stops reading the body while parts are stuck, and gives up when cancelled', async () => {
    const store = await fronted();
    const controller = new AbortController();
    let stuck = 0;
    front.intercept = ({ url }) => url.includes('partNumber') && (++stuck < 3 || !controller.abort());
    let readMib = 0;
    async function* endless() {
      for (; ; readMib++) yield Buffer.alloc(MIB);
    }
    await fails(store.upload('a', endless(), controller), 'unavailable', 'cancelled');
    expect(readMib).to.be.below(32);
  });

  it('reports the real failure where it may not abort, and sweeps the upload once it may', async () => {
    const Bucket = await minio.bucket();
    const store = await open(Bucket, viaFront());
    front.intercept = ({ method, url }, response) =>
      (method === 'DELETE' || (url.includes('uploadId') && method === 'POST')) &&
      refuse(response, 403, 'AccessDenied');
    await fails(store.upload('backup/data', large()), 'denied', 's3:PutObject');
    expect(await store.sweepUnfinished(Date.now() + 60_000)).to.equal(0);
    front.intercept = () => false;
    expect(await store.sweepUnfinished(Date.now() - 600_000)).to.equal(0);
    expect(await store.sweepUnfinished(Date.now() + 60_000)).to.equal(1);
    const left = await minio.client.send(
      new ListMultipartUploadsCommand({ Bucket, Prefix: 'etcd/main/backup/data' }),
    );
    expect(left.Uploads).to.equal(undefined);
  });

  it('sees an error in the body of a completed upload', async () => {
    const store = await fronted();
    front.intercept = ({ method, url }, response) =>
      method === 'POST' && url.includes('uploadId') && refuse(response, 200, 'InternalError');
    await fails(store.upload('a', large()), 'unavailable', 'InternalError');
  });

  it('names the IAM action that is missing', async () => {
    const store = await fronted();
    front.intercept = (_, response) => refuse(response, 403, 'AccessDenied');
    await fails(store.get('a'), 'denied', 's3:GetObject', 's3:ListBucket');
    await fails(store.put('a', 'x'), 'denied', 's3:PutObject', '/etcd/main/a');
    await fails(store.listFolders(''), 'denied', 's3:ListBucket');
    await fails(store.delete(['a']), 'denied', 's3:DeleteObject');
    const message = 'User: x is not authorized to perform: kms:Decrypt on resource: y';
    front.intercept = (_, response) => refuse(response, 403, 'AccessDenied', { message });
    await fails(store.get('a'), 'denied', 'it needs kms:Decrypt');
  });

  it('reads a listing alike however its XML is spelt, and none that is cut short', async () => {
    const store = await fronted();
    const object = (key, time = '2026-03-01T10:00:00.000Z', tag = 'Contents') =>
      `<${tag}><Key>${key}</Key><LastModified>${time}</LastModified><Size>7</Size></Contents>`;
    const pageWith = (second) =>
      `<ListBucketResult><IsTruncated>false</IsTruncated>${object('etcd/main/a')}${second}</ListBucketResult>`;
    const modifiedMs = Date.parse('2026-03-01T10:00:00Z');
    for (const [second, key] of [
      [object('etcd/main/é'), 'é'],
      [object('etcd/main/b&amp;&#99;'), 'b&c'],
      [object('<![CDATA[etcd/main/<b>]]>'), '<b>'],
      [object('etcd/main/b', '2026-03-01T11:00:00+01:00'), 'b'],
      [object('etcd/main/b', undefined, 'Contents xmlns="s3"'), 'b'],
      [`<!-- ${object('etcd/main/gone')} -->\n${object('etcd/main/b')}`, 'b'],
    ]) {
      front.intercept = (_, response) => response.end(pageWith(second));
      const listed = [];
      for await (const each of store.list('')) listed.push(each);
      expect(listed, second).to.deep.equal(['a', key].map((key) => ({ key, sizeBytes: 7, modifiedMs })));
    }
    for (const end of ['<Contents>', '</Contents>', '</ListBucketResult>']) {
      const page = pageWith(object('etcd/main/b'));
      front.intercept = (_, response) => response.end(page.slice(0, page.lastIndexOf(end)));
      await fails(keysOf(store), 'unavailable');
    }
  });

  it('never takes a failure for an absence', async () => {
    const missing = await open('no-such-bucket', minio.env);
    await fails(missing.get('a'), 'unavailable', 'NoSuchBucket');
    await fails(keysOf(missing), 'unavailable', 'NoSuchBucket');
    await fails((await fronted({ S3_SECRET_ACCESS_KEY: 'wrong' })).get('a'), 'denied', 'credentials');
    const store = await fronted();
    front.intercept = (_, response) => response.writeHead(404).end();
    await fails(store.get('a'), 'unavailable');
    front.intercept = (_, response) => response.end('<html></html>');
    await fails(store.listFolders(''), 'unavailable', 'incomplete');
    front.intercept = (_, response) =>
      response.writeHead(200, { 'content-length': 10 }).write('half', () => response.destroy());
    await fails(store.get('a'), 'unavailable');
  });

  it('gives up on a server that stalls before or during its answer', async () => {
    const store = new S3Store({ bucket: 'any', prefix: '' }, s3Settings(viaFront()), { timeoutMs: 300 });
    opened.push(store);
    front.intercept = () => true;
    await fails(store.get('a'), 'unavailable', 'no answer within 300ms');
    front.intercept = (_, response) => response.writeHead(200, { 'content-length': 10 }).write('half');
    await fails(
      store.download('a').then(({ body }) => buffer(body)),
      'unavailable',
      'no answer',
    );
  });

  it("moves to the bucket's own region, and stays there", async () => {
    const store = await fronted({ S3_REGION: 'eu-west-1' });
    const regionOf = ({ headers }) => headers.authorization.split('/')[2];
    const headers = { 'x-amz-bucket-region': 'us-east-1' };
    front.intercept = (request, response) =>
      regionOf(request) !== 'us-east-1' && refuse(response, 301, 'PermanentRedirect', { headers });
    await store.get('a');
    await store.get('a');
    expect(front.requests.map(regionOf)).to.deep.equal(['eu-west-1', 'us-east-1', 'us-east-1']);
  });

  for (const header of ['If-None-Match', 'If-Match']) {
    it(`refuses a store that ignores ${header}`, async () => {
      const store = await fronted();
      front.intercept = ({ headers }, response) => headers[header.toLowerCase()] && response.end();
      await fails(store.checkConditionalWrites(), 'refused', `ignores ${header}`);
    });
  }

  it('refuses a store that turns down a right If-Match, or heeds it only with the quotes that it turns down', async () => {
    const store = await fronted();
    front.intercept = ({ headers }, response) =>
      headers['if-match'] && refuse(response, 412, 'PreconditionFailed');
    await fails(store.checkConditionalWrites(), 'refused', 'whose If-Match is right');
    const condition = { ifVersion: await store.put('a', '1') };
    front.intercept = ({ headers: { 'if-match': etag } }, response) =>
      etag && (etag.startsWith('"') ? refuse(response, 412, 'PreconditionFailed') : response.end());
    await fails(store.put('a', '2', { condition }), 'refused', 'ignores If-Match');
  });

  it("passes several hosts' probes at once, where each write gives a new ETag", async () => {
    const bucket = await encrypting.bucket();
    const stores = [];
    for (let host = 0; host < 3; host++) stores.push(await open(bucket, encrypting.env, 'backups'));
    await Promise.all(stores.map((store) => store.checkConditionalWrites()));
    expect(await keysOf(stores[0])).to.deep.equal(['control/etcd-manager-probe']);
  });

  it('runs its own probes one after another', async () => {
    async function requestsOf(probeTwice) {
      const store = await fronted();
      await store.put('a', 'x');
      const before = front.requests.length;
      await probeTwice(() => store.checkConditionalWrites());
      return front.requests.slice(before).map(({ method, headers }) => [method, 'if-match' in headers]);
    }
    const inTurn = await requestsOf((probe) => probe().then(probe));
    expect(inTurn).not.to.deep.equal([]);
    expect(await requestsOf((probe) => Promise.all([probe(), probe()]))).to.deep.equal(inTurn);
  });

  it('probes once, however many writers lose a race before it knows the service', async () => {
    async function probeRequestsOf(writers) {
      const store = await fronted();
      const condition = { ifVersion: await store.put('a', '1') };
      front.intercept = ({ url, headers }, response) =>
        headers['if-match'] && !url.includes('probe') && refuse(response, 412, 'PreconditionFailed');
      const before = front.requests.length;
      const lose = () => fails(store.put('a', '2', { condition }), 'conflict');
      await Promise.all(Array.from({ length: writers }, lose));
      return front.requests.slice(before).filter(({ url }) => url.includes('probe')).length;
    }
    const ofOne = await probeRequestsOf(1);
    expect(ofOne).to.be.above(0);
    expect(await probeRequestsOf(5)).to.equal(ofOne);
  });

  it('goes on encrypting after a 400 that had another cause', async () => {
    const store = await fronted();
    front.intercept = ({ method }, response) => method === 'PUT' && refuse(response, 400, 'InvalidArgument');
    await fails(store.put('a', 'x'), 'unavailable', 'InvalidArgument');
    front.intercept = ({ method }, response) => method === 'PUT' && response.end();
    await store.put('a', 'x');
    expect(front.requests.at(-1).headers['x-amz-server-side-encryption']).to.equal('AES256');
  });

  it('sends each part with its MD5, and abandons the upload at once when one fails while others are stuck', async () => {
    const Bucket = await minio.bucket();
    const store = await open(Bucket, viaFront());
    front.intercept = ({ url }, response) =>
      url.includes('partNumber') && (!url.includes('partNumber=2') || refuse(response, 403, 'AccessDenied'));
    await fails(store.upload('a', chunksOf(Buffer.alloc(40 * MIB))), 'denied', 's3:PutObject');
    const parts = front.requests.filter(({ url }) => url.includes('partNumber'));
    expect(parts.length).to.be.within(2, 3);
    for (const { headers } of parts) expect(headers['content-md5']).to.equal('lplbWNTL9qqpBBtPAMf2rg==');
    expect(await store.sweepUnfinished(Date.now() + 60_000)).to.equal(0);
  });

  it("takes AWS's answers to a race and to a vanished key as conflicts", async () => {
    const store = await fronted();
    const condition = { ifVersion: await store.put('a', '1') };
    for (const [status, code] of [
      [409, 'ConditionalRequestConflict'],
      [404, 'NoSuchKey'],
    ]) {
      front.intercept = ({ method }, response) => method === 'PUT' && refuse(response, status, code);
      await fails(store.put('a', '2', { condition }), 'conflict');
    }
  });
});
