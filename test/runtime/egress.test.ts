import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import http, { createServer } from 'node:http';
import https from 'node:https';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { CTL } from '../../e2e/harness/programs.js';
import { until } from '../../e2e/harness/until.js';
import { awsCloud } from '../../src/clouds/aws/cloud.js';
import { egressAgents, isExempt } from '../../src/runtime/egress.js';
import { writeSpec } from '../../src/store/control-files.js';
import { openStore } from '../../src/store/open.js';
import { HostSystem } from '../../src/volumes/host-system.js';
import { AwsBed, SELECTOR } from '../aws-bed/bed.js';
import { relay } from '../aws-bed/cluster.js';
import { startMinio } from '../parts/minio.js';
import { needs, partPath } from '../parts/needs.js';
import { claimSubnet } from '../parts/subnet.js';
import { fails } from '../store/contract.js';

describe('the way out to a cloud or a store', function () {
  this.timeout(120_000);

  it('reads no_proxy as Go does', () => {
    const list =
      ' Example.com,.inner.test, *.star.test,10.0.0.0/8 ,192.0.2.1,ported.test:9000,[2001:db8::1]:443,fd00::/8,1.2.3.4/99,';
    const exempt = (place) => isExempt(list, place.split(' ')[0], Number(place.split(' ')[1] ?? 443));
    const direct = ['example.com', 's3.EXAMPLE.com', 'a.inner.test', 'a.star.test', '10.9.8.7', '192.0.2.1'];
    direct.push('ported.test 9000', '2001:db8:0::1', 'fd12::1', 'localhost', '127.4.5.6', '::1');
    const proxied = [
      'notexample.com',
      'inner.test',
      'ported.test',
      '11.0.0.1',
      '192.0.2.10',
      '1.2.3.4',
      '2001:db8::1 80',
    ];
    expect([...direct, ...proxied].filter(exempt)).to.eql(direct);
    for (const entry of ['*', 'b.test, * ', 'a.test:', 'b.test\tA.TEST', '.test:80'])
      expect(isExempt(entry, 'a.test', 80), entry).to.equal(true);
    for (const entry of ['', '.', ':80', 'a.test:81', '*.a.test', 'http://a.test', '0.0.0.0/0'])
      expect(isExempt(entry, 'a.test', 80), entry).to.equal(false);
    expect(isExempt('Bücher.test', 's3.xn--bcher-kva.test', 80)).to.equal(true);
  });

  describe('through a proxy that wants a password', () => {
    let proxy, place, heard;
    before(async () => {
      const hear = ({ headers }) => (heard = atob(headers['proxy-authorization']?.slice(6) ?? ''));
      proxy = createServer((request, response) => {
        response
          .writeHead(hear(request) === 'bob:right' ? 404 : 407)
          .end('<Error><Code>NoSuchKey</Code></Error>');
      }).on('connect', (request, socket) => (hear(request), socket.end('HTTP/1.1 407 No\r\n\r\n')));
      await once(proxy.listen(0, '127.0.0.1'), 'listening');
      place = `127.0.0.1:${proxy.address().port}`;
    });
    after(() => proxy.close());

    async function get(S3_ENDPOINT, proxies) {
      const keys = { S3_ACCESS_KEY_ID: 'a', S3_SECRET_ACCESS_KEY: 'b', AWS_EC2_METADATA_DISABLED: 'true' };
      const store = await openStore('s3://bucket', { env: { ...keys, S3_ENDPOINT, ...proxies } });
      return store.get('a').finally(() => store.close());
    }

    it('sends the credentials as they were typed or escaped', async () => {
      for (const scheme of ['http', 'https'])
        for (const [typed, meant = typed] of [
          ['CORP\\bob:p@ss'],
          ['bob:100%sec'],
          ['bob:2024#se/c?r:et'],
          ['bob%40corp:p%23ss', 'bob@corp:p#ss'],
        ])
          for (const prefix of ['', 'HTTP://']) {
            const agents = egressAgents({ [`${scheme}_proxy`]: `${prefix}${typed}@${place}/` }, {});
            const request = { http, https }[scheme].get(`${scheme}://s3.test/`, {
              agent: agents[`${scheme}Agent`],
            });
            const [{ message }] = await once(request, 'error');
            expect([heard, message.includes(meant)]).to.eql([meant, false]);
          }
    });

    it('prefers the name in upper case, unless that is empty', async () => {
      const [right, wrong] = ['right', 'wrong'].map((password) => ` bob:${password}@${place} `);
      for (const proxies of [
        { HTTP_PROXY: right, http_proxy: wrong },
        { HTTP_PROXY: ' ', http_proxy: right },
        { http_proxy: right, NO_PROXY: 'other.test', no_proxy: '*' },
      ]) {
        heard = undefined;
        await get('http://s3.test', proxies);
        expect(heard).to.equal('bob:right');
      }
    });

    for (const scheme of ['http', 'https']) {
      it(`names its refusal, over ${scheme}`, () =>
        fails(
          get(`${scheme}://s3.test`, { [`${scheme}_proxy`]: `bob:wrong@${place}` }),
          'unavailable',
          `the proxy ${place} gives no way to s3.test`,
          '407, so it wants a user name',
        ));
    }

    it('refuses a proxy that is not HTTP only where it would be used, without showing its password', async () => {
      const socks = `socks5://me:secret@${place}`;
      expect(await get('http://s3.test', { http_proxy: `bob:right@${place}`, https_proxy: socks })).to.equal(
        undefined,
      );
      const { message } = await get('https://s3.test', { HTTPS_PROXY: socks }).catch((error) => error);
      expect(message).to.include('HTTPS_PROXY is not the URL of an HTTP proxy').and.not.include('secret');
    });
  });

  describe('through a proxy that allows only port 443', () => {
    needs('tinyproxy', 'moto');
    let dir, proxy, address;
    before(async () => {
      dir = mkdtempSync(path.join(tmpdir(), 'proxy-'));
      address = `${await claimSubnet('loopback')}.1`;
      writeFileSync(`${dir}/conf`, `Listen ${address}\nPort 3128\nConnectPort 443\n`);
      proxy = spawn(partPath('tinyproxy', 'tinyproxy'), ['-d', '-c', `${dir}/conf`], { stdio: 'ignore' });
      await until('the proxy', () => {
        const socket = connect(3128, address);
        return once(socket, 'connect').finally(() => socket.destroy());
      });
    });
    after(() => (proxy.kill('SIGKILL'), rmSync(dir, { recursive: true })));

    it('blames the proxy, not a permission, when it refuses or is down', async () => {
      const bed = await AwsBed.start();
      const { env } = await bed.launch();
      const endpoints = { AWS_ENDPOINT_URL: 'https://aws.test:8443', http_proxy: `${address}:1` };
      try {
        for (const [port, cause] of [
          [3128, 'it answered 403'],
          [1, 'ECONNREFUSED'],
        ]) {
          const behind = { ...env, ...endpoints, https_proxy: ` me:secret@${address}:${port} ` };
          const said = [`the proxy ${address}:${port} gives no way to aws.test:8443`, cause, 'no_proxy'];
          const store = await openStore('s3://bucket', { env: behind });
          await fails(
            store.get('a').finally(() => store.close()),
            'unavailable',
            ...said,
          );
          const cloud = awsCloud(SELECTOR, new HostSystem(false), behind);
          await fails(cloud.listDisks(new AbortController().signal), 'unavailable', ...said);
        }
      } finally {
        await bed.close();
      }
    });
  });

  describe('from a host of its own', () => {
    needs('root', 'moto', 'minio', 'nftables');
    let bed, machine, get;
    before(async () => {
      const minio = await startMinio();
      bed = await AwsBed.start({ machines: true });
      bed.onClose(minio.stop);
      ({ machine } = await bed.launch());
      const url = `s3://${await minio.bucket()}`;
      const store = await openStore(url, minio);
      await writeSpec(store, { memberCount: 3, etcdVersion: '3.5.16' }).finally(() => store.close());
      const { port } = new URL(await relay(bed, new URL(minio.endpoint)));
      // As for a dual-stack endpoint on a host with no IPv6: one address works, and the other fails at once.
      appendFileSync(machine.path('/etc/hosts'), `${bed.address} s3.far.test\n2001:db8::1 s3.far.test\n`);
      await machine.run('ip', 'address', 'add', 'fd00::2/64', 'nodad', 'dev', 'eth0');
      get = async (extra = {}) => {
        const env = {
          ...minio.env,
          PATH: process.env.PATH,
          S3_ENDPOINT: `http://s3.far.test:${port}`,
          ...extra,
        };
        const ctl = machine.spawn([process.execPath, CTL, `--backup-store=${url}`, 'get'], env);
        return (await Promise.all([text(ctl.stdout), text(ctl.stderr)])).join('');
      };
    });
    after(() => bed?.close());

    it('passes the proxy by for a host in no_proxy', async () => {
      const http_proxy = 'http://127.0.0.1:1';
      expect(await get({ http_proxy })).to.contain('ECONNREFUSED 127.0.0.1:1');
      expect(await get({ http_proxy, NO_PROXY: 'far.test' })).to.contain('3.5.16');
    });

    it('reaches an address that takes a second to answer', async () => {
      // Each connection loses its first packet, which Linux sends again after a second.
      const rules = `table inet far {
        set seen { type inet_service; flags dynamic; }
        chain out { type filter hook output priority 0; tcp flags == syn tcp sport != @seen add @seen { tcp sport } drop; }
      }`;
      await machine.run('nft', rules.replaceAll('\n', ';').replace('{;', '{'));
      expect(await get()).to.contain('3.5.16');
    });
  });
});
