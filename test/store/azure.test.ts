import { createHmac } from 'node:crypto';
import { expect } from 'chai';
import { pageOf } from '../../src/store/azure/replies.js';
import { openStore } from '../../src/store/open.js';
import { serveFake } from '../cloud-bed/http.js';
import { ACCOUNT, startAzurite } from '../parts/azurite.js';
import { needs } from '../parts/needs.js';
import { fails, keepsTheContract, keysOf } from './contract.js';

describe('the store in Azure Blob Storage', () => {
  it('reads a full page of odd names, and no page that was cut short', () => {
    const size =
      '<Last-Modified>Thu, 01 Jan 2026 00:00:00 GMT</Last-Modified><Content-Length>3</Content-Length>';
    const blobs =
      `<Blob><Name>root/ 007&amp;&lt;&amp;amp;</Name><Properties>${size}</Properties></Blob>`.repeat(1000);
    const text = `\uFEFF<?xml version="1.0"?><EnumerationResults><Blobs>${blobs}</Blobs><NextMarker>2!x</NextMarker></EnumerationResults>`;
    const { objects, token } = pageOf({ text }, 'root/');
    expect([objects.length, token]).to.eql([1000, '2!x']);
    expect(objects[999]).to.eql({ key: ' 007&<&amp;', sizeBytes: 3, modifiedMs: Date.UTC(2026, 0) });
    for (const broken of [text.slice(0, text.indexOf('</Blobs>')), '<html></html>', ''])
      expect(() => pageOf({ text: broken }, '')).to.throw();
  });

  it('says what is wrong with an account or a container', async () => {
    await fails(
      openStore('azureblob://my-container/main', { env: {} }),
      'usage',
      'as its account',
      'AZURE_STORAGE_ACCOUNT',
    );
    await fails(openStore('azureblob://account', { env: {} }), 'usage', 'no valid container name');
  });

  describe('on Azurite', () => {
    needs('azurite');
    let azurite;
    before(async () => (azurite = await startAzurite()));
    after(() => azurite?.stop());
    const open = (container, env = {}) =>
      openStore(`azureblob://${ACCOUNT}/${container}/etcd/main`, { env: { ...azurite.env, ...env } });

    /** A SAS token in place of the key. */
    function readOnly() {
      const sas = { sp: 'rl', ss: 'b', srt: 'co', se: '2099-01-01T00:00:00Z', sv: '2019-12-12' };
      const signed = [ACCOUNT, sas.sp, sas.ss, sas.srt, '', sas.se, '', '', sas.sv, ''].join('\n');
      const key = Buffer.from(azurite.env.AZURE_STORAGE_KEY, 'base64');
      const sig = createHmac('sha256', key).update(signed).digest('base64');
      return { AZURE_STORAGE_KEY: '', AZURE_STORAGE_SAS_TOKEN: `?${new URLSearchParams({ ...sas, sig })}` };
    }

    keepsTheContract(async () => open(await azurite.container()));

    it("opens the same store by both of kOps' URLs, and with a SAS token", async () => {
      const container = await azurite.container();
      await (await open(container)).put('a', 'one');
      const env = { ...azurite.env, ...readOnly(), AZURE_STORAGE_ACCOUNT: ACCOUNT };
      const store = await openStore(`azureblob://${container}/etcd/main`, { env });
      expect([await keysOf(store), String((await store.get('a')).body)]).to.eql([['a'], 'one']);
      await fails(store.put('a', 'two'), 'denied', 'Storage Blob Data Contributor');
    });

    it('takes no missing container and no wrong key for a missing blob', async () => {
      const absent = await open('absent');
      for (const call of [() => absent.get('a'), () => keysOf(absent), () => absent.delete(['a'])])
        await fails(call(), 'unavailable', 'ContainerNotFound', 'create the container');
      await fails(
        (await open(await azurite.container(), { AZURE_STORAGE_KEY: 'd3Jvbmc=' })).get('a'),
        'denied',
      );
    });

    it('reports a blob that cannot be deleted, and deletes the others', async () => {
      const container = await azurite.container();
      const store = await open(container);
      await Promise.all(['a', 'b'].map((key) => store.put(key, key)));
      await azurite.put(`${container}/etcd/main/a?comp=lease`, {
        'x-ms-lease-action': 'acquire',
        'x-ms-lease-duration': '-1',
      });
      const [failure, ...others] = await store.delete(['a', 'b']);
      expect([failure.key, others, await keysOf(store)]).to.eql(['a', [], ['a']]);
      expect(failure.reason).to.contain('LeaseIdMissing');
    });

    it('lists past a page, and waits out a busy server', async () => {
      // A SAS token does not sign the size of a page, so this can make it small.
      const front = await serveFake('127.0.0.1', async ({ url }) => {
        if (front.exchanges.length < 2) return [503, '', { 'x-ms-error-code': 'ServerBusy' }];
        url.searchParams.set('maxresults', '2');
        const reply = await fetch(azurite.origin + url.pathname + url.search);
        return [reply.status, await reply.text()];
      });
      try {
        const [container, keys] = [await azurite.container(), [...'abcde']];
        const direct = await open(container);
        await Promise.all(keys.map((key) => direct.put(key, '')));
        const env = { ...readOnly(), AZURE_STORAGE_SERVICE_ENDPOINT: `${front.url}/${ACCOUNT}` };
        expect(await keysOf(await open(container, env))).to.eql(keys);
        expect(front.exchanges).to.have.length(2 + 3);
      } finally {
        front.close();
      }
    });
  });
});
