import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { CTL } from '../../e2e/harness/programs.js';
import { Tokens } from '../../src/runtime/rest/tokens.js';
import { relay } from '../aws-bed/cluster.js';
import { azure } from '../cloud-bed/azure.js';
import { CloudBed } from '../cloud-bed/bed.js';
import { serverCertificate } from '../cloud-bed/certificate.js';
import { gce } from '../cloud-bed/gce.js';
import { serveFake } from '../cloud-bed/http.js';
import { needs } from '../parts/needs.js';

describe('credentials for Google and Azure', () => {
  describe('a token', () => {
    let nowMs, asked, fault, tokens;
    beforeEach(() => {
      [nowMs, asked, fault] = [0, 0, undefined];
      const fetchToken = async () => {
        asked += 1;
        if (fault) throw fault;
        return { value: `t${asked}`, lifeMs: 3_600_000 };
      };
      tokens = new Tokens(fetchToken, { monotonicMs: () => nowMs });
    });
    const at = (minutes) => {
      nowMs = minutes * 60_000;
      return tokens.sign({}).then(({ headers }) => headers.authorization.replace('Bearer ', ''), String);
    };

    it('is shared, renewed before it ends, and used to its end while no other can be had', async () => {
      expect([...(await Promise.all([at(0), at(0)])), await at(56), await at(58)]).to.eql([
        't1',
        't1',
        't1',
        't1',
      ]);
      expect(await at(58)).to.equal('t2');
      fault = new Error('down');
      expect([await at(117), await at(119)]).to.eql(['t2', 'Error: down']);
    });

    for (const trouble of ['cannot be had', 'is turned down']) {
      it(`is asked for ever more seldom while it ${trouble}`, async () => {
        if (trouble === 'cannot be had') fault = new Error('down');
        for (let second = 0; second < 300; second++)
          tokens.discard({ headers: { authorization: `Bearer ${await at(second / 60)}` } });
        expect(asked).to.be.within(10, 15);
      });
    }
  });

  // The host has no route out, and its proxy leads every name to one local mock.
  describe('on a host behind a proxy', () => {
    needs('root');
    const [LOGIN, STORAGE] = ['login.example.test', 'storage.example.test'];
    let bed, mock, proxied, get;
    afterEach(() => bed.close());

    async function start(fake) {
      bed = await CloudBed.start(fake, { machines: true });
      const identity = serverCertificate(bed.dir, `DNS:${LOGIN}`, `DNS:${STORAGE}`);
      mock = await serveFake('127.0.0.1', ({ url }) => {
        if (url.pathname.endsWith('/token'))
          return [200, { access_token: 'by-secret', expires_in: 3599, token_type: 'Bearer' }];
        if (url.pathname.endsWith('/openid-configuration')) {
          const at = `https://${LOGIN}/adfs`;
          const urls = { token_endpoint: `${at}/token`, authorization_endpoint: at, jwks_uri: at };
          return [200, { issuer: at, ...urls }];
        }
        const headers = { 'x-goog-generation': '1', etag: '"1"', 'x-ms-blob-type': 'BlockBlob' };
        return [200, { memberCount: 3, etcdVersion: '3.5.16' }, headers];
      });
      bed.onClose(mock.close);
      const { hostname, port } = new URL(await relay(bed, new URL(mock.url), identity));
      proxied = new Set();
      const proxy = createServer(({ url }, response) => (proxied.add(url), response.writeHead(502).end()));
      proxy.on('connect', ({ url }, socket) => {
        proxied.add(url);
        socket.write('HTTP/1.1 200 OK\r\n\r\n');
        const inner = connect(Number(port), hostname);
        for (const [from, to] of [
          [socket, inner],
          [inner, socket],
        ])
          from.on('error', () => to.destroy()).pipe(to);
      });
      await once(proxy.listen(0, bed.address), 'listening');
      bed.onClose(() => void proxy.close());
      const host = await bed.launch();
      const via = `${bed.address}:${proxy.address().port}`;
      const endpoints = {
        CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE: `https://${STORAGE}/storage/v1/`,
        AZURE_STORAGE_SERVICE_ENDPOINT: `https://${STORAGE}`,
        AZURE_AUTHORITY_HOST: `https://${LOGIN}`,
      };
      /** The variables come from a file. The ctl's own name a metadata service that gives no token. */
      get = async (store, variables = {}) => {
        const lines = Object.entries({
          ...host.env,
          ...endpoints,
          https_proxy: via,
          HTTP_PROXY: via,
          ...variables,
        });
        writeFileSync(`${bed.dir}/env`, lines.map((line) => line.join('=')).join('\n'));
        const args = [`--env-file=${bed.dir}/env`, `--backup-store=${store}`, 'get'];
        const ctl = host.machine.spawn([process.execPath, '--', CTL, ...args], {
          ...fake.env({ api: bed.api.url, metadata: bed.api.url }),
          PATH: '/usr/bin:/bin',
          NODE_EXTRA_CA_CERTS: identity.certFile,
        });
        return (await Promise.all([text(ctl.stdout), text(ctl.stderr)])).join('').replace(/\s+/g, ' ');
      };
      return host;
    }
    const lastToken = () => mock.exchanges.at(-1).headers.authorization;

    it("uses the GCE instance's own account without the proxy, and a credentials file through it", async () => {
      const host = await start(gce);
      expect(await get('gs://bucket/main')).to.contain('3.5.16');
      expect([lastToken(), ...proxied]).to.eql(['Bearer token-1', `${STORAGE}:443`]);

      const file = `${bed.dir}/credentials.json`;
      writeFileSync(`${bed.dir}/subject`, 'dummy');
      const federation = {
        ...{ type: 'external_account', audience: 'dummy', token_url: `https://${LOGIN}/v1/token` },
        subject_token_type: 'urn:ietf:params:oauth:token-type:jwt',
        credential_source: { file: `${bed.dir}/subject` },
      };
      writeFileSync(file, JSON.stringify(federation));
      expect(await get('gs://bucket/main', { GOOGLE_APPLICATION_CREDENTIALS: file })).to.contain('3.5.16');
      expect([lastToken(), ...proxied]).to.eql(['Bearer by-secret', `${STORAGE}:443`, `${LOGIN}:443`]);

      host.metadataFault = ({ url }) => (url.pathname.endsWith('/token') ? [404] : undefined);
      expect(await get('gs://bucket/main'))
        .to.contain('there is no Google token')
        .and.contain('give the instance a service account');
    });

    it("uses the Azure VM's managed identity without the proxy, and a client secret through it", async () => {
      await start(azure);
      expect(await get('azureblob://account/container/main')).to.contain('3.5.16');
      expect(JSON.parse(Buffer.from(lastToken().split('.')[1], 'base64url')).aud).to.equal(
        'https://storage.azure.com',
      );
      expect([...proxied]).to.eql([`${STORAGE}:443`]);

      // This tenant alone needs no word from Microsoft that its authority exists.
      const secret = { AZURE_TENANT_ID: 'adfs', AZURE_CLIENT_ID: 'dummy', AZURE_CLIENT_SECRET: 'dummy' };
      expect(await get('azureblob://account/container/main', secret)).to.contain('3.5.16');
      expect([lastToken(), ...proxied]).to.eql(['Bearer by-secret', `${STORAGE}:443`, `${LOGIN}:443`]);
    });
  });
});
