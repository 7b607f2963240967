import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import { gcsStore } from '../../src/store/gcs/store.js';
import { openStore } from '../../src/store/open.js';
import { googleError } from '../cloud-bed/gce.js';
import { FakeGcs } from '../cloud-bed/gcs.js';
import { serve } from '../aws-bed/front.js';
import { chunksOf, fails, keepsTheContract, keysOf, MIB } from './contract.js';

describe('the store in Cloud Storage', () => {
  let gcs;
  beforeEach(async () => (gcs = Object.assign(await FakeGcs.start(), { pageSize: 2 })));
  afterEach(() => gcs.server.close());
  const open = (bucket = gcs.bucket()) =>
    openStore(`gs://${bucket}/etcd/main`, { env: { STORAGE_EMULATOR_HOST: gcs.server.url } });

  keepsTheContract(open);

  it("takes no missing bucket, refusal or stranger's reply for a missing key or an empty listing", async () => {
    const absent = await open('absent');
    await fails(absent.get('a'), 'unavailable', 'gs://absent/etcd/main/a', "check the bucket's name");
    await fails(keysOf(absent), 'unavailable', 'does not exist');
    await fails(absent.delete(['a']), 'unavailable', 'does not exist');
    const store = await open();
    for (const answer of [
      [404, 'Not Found'],
      [200, {}],
    ]) {
      gcs.intercept = () => answer;
      await Promise.all(
        [store.get('a'), keysOf(store), store.put('a', '')].map((call) => fails(call, 'unavailable')),
      );
    }
    gcs.intercept = () => googleError(403, 'forbidden', 'Permission denied');
    await fails(store.get('a'), 'denied', 'storage.objects.get');
    expect((await store.delete(['a']))[0].reason).to.contain('storage.objects.delete');
  });

  it('finishes an upload of which the service keeps a little at a time, through lost replies and an outage', async () => {
    const [store, content] = [await open(), randomBytes(17 * MIB)];
    gcs.keepsBytes = 5 * MIB;
    const faults = { 2: (answer) => void answer(), 4: () => [503, 'later'] };
    let count = 0;
    gcs.intercept = ({ headers }, answer) => {
      const isLastAgain = !faults.last && /\/\d+$/.test(headers['content-range']);
      return isLastAgain ? void (faults.last = answer()) : (faults[++count] ?? ((own) => own()))(answer);
    };
    await store.upload('data', chunksOf(content));
    expect((await buffer((await store.download('data')).body)).equals(content)).to.equal(true);
  });

  it('stores nothing that was damaged on its way', async () => {
    const store = await open();
    gcs.intercept = ({ body }, answer) => (body.fill(1, 0, Math.min(1, body.length)), answer());
    await fails(store.put('small', 'text'), 'unavailable', 'MD5');
    await fails(store.upload('large', chunksOf(Buffer.alloc(9 * MIB))), 'unavailable', 'MD5');
    expect(await keysOf(store)).to.eql([]);
  });

  it('refuses a stand-in that ignores conditions', async () => {
    gcs.intercept = () => [200, { generation: '7' }];
    await fails((await open()).checkConditionalWrites(), 'refused', 'ignores the conditions');
  });

  it('gives up on a reply that never comes, stalls or breaks off', async () => {
    const server = await serve('127.0.0.1', ({ url }, response) => {
      if (url.includes('silent')) return;
      response.writeHead(200, { 'content-length': 10, 'x-goog-generation': '7' });
      response.write('half', () => url.includes('broken') && response.destroy());
    });
    const store = gcsStore({ bucket: 'any', prefix: '' }, { STORAGE_EMULATOR_HOST: server.url }, 300);
    try {
      await fails(store.get('silent'), 'unavailable', 'no answer within');
      await fails(store.get('stalled'), 'unavailable', 'stalled');
      await fails(store.get('broken'), 'unavailable', 'cannot read gs://any/broken');
    } finally {
      server.close();
    }
  });
});
