import { once } from 'node:events';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { expect } from 'chai';
import { httpGet } from '../../src/etcd/connection.js';

const MEBIBYTE = Buffer.alloc(1 << 20, 'x');

function* mebibytes(count) {
  for (let sent = 0; sent < count; sent++) yield MEBIBYTE;
}

describe("one of etcd's HTTP pages", () => {
  const server = createServer((request, response) =>
    Readable.from(mebibytes(Number(request.url.slice(1)))).pipe(response),
  );
  const get = (path) =>
    httpGet({ url: `http://127.0.0.1:${server.address().port}` }, path, AbortSignal.timeout(30_000));

  before(() => once(server.listen(0, '127.0.0.1'), 'listening'));
  after(() => server.close());

  it('is read whole up to the limit', async () => {
    expect(await get('/16')).to.have.length(16 << 20);
  });

  it('is refused if it never ends', async () => {
    expect(await get('/Infinity').catch((error) => error.message)).to.equal(
      'its /Infinity page is larger than 16 MiB',
    );
  });
});
