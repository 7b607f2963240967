import { createHash, randomUUID } from 'node:crypto';
import { RestClient } from '../../runtime/rest/client.js';
import { endpoint, urlAt, variable, type Reply, type Request } from '../../runtime/rest/exchange.js';
import { invalid } from '../../runtime/errors.js';
import { locationOf } from '../keys.js';
import type { ObjectStore } from '../object-store.js';
import { Requests } from '../rest/requests.js';
import { RestStore } from '../rest/store.js';
import { blobCredentials } from './credentials.js';
import { failure, pageOf } from './replies.js';

const API_VERSION = '2023-11-03';

/** A store under one prefix of a container of Azure Blob Storage. */
export function azureStore(
  location: { bucket: string; prefix: string },
  env: NodeJS.ProcessEnv,
  timeoutMs?: number,
): ObjectStore {
  const url = `azureblob://${location.bucket}/${location.prefix}`.slice(0, -1);
  const { account, container, root } = placeOf(url, env);
  const base = endpoint(env, 'AZURE_STORAGE_SERVICE_ENDPOINT', `https://${account}.blob.core.windows.net`);
  const requests = new Requests(
    {
      url,
      client: new RestClient(blobCredentials(account, env), env, { keepAlive: true }),
      reachHint: `check the account's name, and that this host reaches ${base.host}`,
      failure: (reply, purpose) => failure(reply, purpose, locationOf({ url }, purpose.key)),
    },
    timeoutMs,
  );
  const blobAt = (key: string, query?: Record<string, string>): URL =>
    urlAt(base, `${container}/${(root + key).split('/').map(encodeURIComponent).join('/')}`, query);

  return new RestStore({
    url,
    requests,
    wrongVersion: '"0x1"',

    async read(key, signal) {
      const body = await requests.open({ verb: 'read', key, signal }, requestOf('GET', blobAt(key)));
      const { etag = '', 'x-ms-blob-type': type, 'content-length': size } = body.headers;
      return { version: type ? etag : '', sizeBytes: Number(size), body };
    },

    write(key, body, condition, signal) {
      const headers = {
        'x-ms-blob-type': 'BlockBlob',
        ...(condition &&
          ('ifVersion' in condition ? { 'if-match': condition.ifVersion } : { 'if-none-match': '*' })),
      };
      return requests.send(
        { verb: 'write', key, signal },
        requestOf('PUT', blobAt(key), headers, body),
        etagOf,
      );
    },

    beginUpload(key, signal) {
      const purpose = { verb: 'write', key, signal } as const;
      const blocks: string[] = [];
      return async ({ content, isLast }) => {
        // Random, so that two uploads to one key cannot mix their blocks.
        const blockid = Buffer.from(randomUUID()).toString('base64');
        const block = requestOf('PUT', blobAt(key, { comp: 'block', blockid }), {}, content);
        await requests.send(purpose, block, () => blocks.push(`<Latest>${blockid}</Latest>`));
        if (!isLast) return;
        const list = Buffer.from(
          `<?xml version="1.0" encoding="utf-8"?><BlockList>${blocks.join('')}</BlockList>`,
        );
        await requests.send(purpose, requestOf('PUT', blobAt(key, { comp: 'blocklist' }), {}, list), etagOf);
      };
    },

    page({ prefix, delimiter, token }, signal) {
      const query = {
        ...{ restype: 'container', comp: 'list', maxresults: '1000' },
        ...{ prefix: root + prefix || undefined, delimiter, marker: token },
      };
      const request = requestOf('GET', urlAt(base, container, query));
      return requests.send({ verb: 'list', key: prefix, signal }, request, (reply) => pageOf(reply, root));
    },

    remove(key, signal) {
      const request = requestOf('DELETE', blobAt(key), { 'x-ms-delete-snapshots': 'include' });
      return requests.send({ verb: 'delete', key, signal }, request, () => {});
    },
  });
}

/** kOps has written the account both ways: in the variable, and as the first part of the URL. */
function placeOf(url: string, env: NodeJS.ProcessEnv): { account: string; container: string; root: string } {
  const parts = url.split('/').slice(2);
  const account = (variable(env, 'AZURE_STORAGE_ACCOUNT') ?? parts.shift() ?? '').toLowerCase();
  const [container = '', ...folders] = parts;
  const refuse = (problem: string): never => {
    throw invalid(
      `the backup store ${url} ${problem}`,
      'use azureblob://ACCOUNT/CONTAINER/PREFIX, or set AZURE_STORAGE_ACCOUNT and leave the account out',
    );
  };
  if (!/^[a-z\d]{3,24}$/.test(account))
    refuse(`has ${JSON.stringify(account)} as its account, which is no valid name`);
  if (!/^[a-z\d][a-z\d-]{2,62}$/.test(container)) refuse('has no valid container name');
  return { account, container, root: folders.map((folder) => `${folder}/`).join('') };
}

function requestOf(method: string, url: URL, headers: Record<string, string> = {}, body?: Buffer): Request {
  const checksum = body && { 'content-md5': createHash('md5').update(body).digest('base64') };
  const common = { 'x-ms-version': API_VERSION, 'x-ms-date': new Date().toUTCString() };
  return { method, url, body, headers: { ...common, ...checksum, ...headers } };
}

function etagOf({ headers: { etag } }: Reply): string {
  if (!etag) throw new Error('the reply has no ETag');
  return etag;
}
