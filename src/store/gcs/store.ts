import { createHash } from 'node:crypto';
import * as z from 'zod';
import { type Credentials, RestClient } from '../../runtime/rest/client.js';
import { endpoint, faultOf, linkAt, urlAt, variable, type Reply } from '../../runtime/rest/exchange.js';
import { libraryTokens } from '../../runtime/rest/tokens.js';
import { ManagerError } from '../../runtime/errors.js';
import { parseJson } from '../../runtime/json.js';
import { locationOf } from '../keys.js';
import { changedByAnother, type ObjectStore } from '../object-store.js';
import type { Part } from '../rest/parts.js';
import { type Purpose, Requests } from '../rest/requests.js';
import { RestStore } from '../rest/store.js';

const SCOPE = 'https://www.googleapis.com/auth/devstorage.read_write';
const PERMISSIONS = {
  read: 'storage.objects.get',
  write: 'storage.objects.create and storage.objects.delete',
  list: 'storage.objects.list',
  delete: 'storage.objects.delete',
};

const objectSchema = z.object({ generation: z.string() });
const pageSchema = z.object({
  // An empty page has nothing else, and some other server's `{}` must not read as "no backups".
  kind: z.literal('storage#objects'),
  items: z.array(z.object({ name: z.string(), size: z.string(), updated: z.string() })).default([]),
  prefixes: z.array(z.string()).default([]),
  nextPageToken: z.string().optional(),
});

/** A store under one prefix of a Cloud Storage bucket, through the JSON API. */
export function gcsStore(
  { bucket, prefix: root }: { bucket: string; prefix: string },
  env: NodeJS.ProcessEnv,
  timeoutMs?: number,
): ObjectStore {
  const url = `gs://${bucket}/${root}`.slice(0, -1);
  const { base, credentials } = connection(env);
  const requests = new Requests(
    {
      url,
      client: new RestClient(credentials, env, { keepAlive: true }),
      reachHint: `check that this host reaches ${base.host}`,
      failure: (reply, purpose) => failure(reply, purpose, locationOf({ url }, purpose.key)),
    },
    timeoutMs,
  );
  const objects = `storage/v1/b/${bucket}/o`;
  const objectAt = (key: string): string => `${objects}/${encodeURIComponent(root + key)}`;
  const uploadUrl = (key: string, query: Record<string, string | undefined>): URL =>
    urlAt(base, `upload/${objects}`, { name: root + key, ...query });

  return new RestStore({
    url,
    requests,
    wrongVersion: '1',

    async read(key, signal) {
      const request = { url: urlAt(base, objectAt(key), { alt: 'media' }) };
      const body = await requests.open({ verb: 'read', key, signal }, request);
      const { headers } = body;
      const sizeBytes = Number(headers['content-length'] ?? headers['x-goog-stored-content-length']);
      return { version: String(headers['x-goog-generation'] ?? ''), sizeBytes, body };
    },

    write(key, body, condition, signal) {
      const ifGenerationMatch = condition && ('ifVersion' in condition ? condition.ifVersion : '0');
      const headers = {
        'content-type': 'application/octet-stream',
        'x-goog-hash': `md5=${createHash('md5').update(body).digest('base64')}`,
      };
      return requests.send(
        { verb: 'write', key, signal },
        { method: 'POST', url: uploadUrl(key, { uploadType: 'media', ifGenerationMatch }), headers, body },
        generationOf,
      );
    },

    beginUpload: (key, signal) =>
      resumableUpload(requests, { verb: 'write', key, signal }, uploadUrl(key, { uploadType: 'resumable' })),

    page({ prefix, delimiter, from, token }, signal) {
      const query = {
        prefix: root + prefix,
        delimiter,
        startOffset: from && root + from,
        pageToken: token,
        fields: 'kind,nextPageToken,prefixes,items(name,size,updated)',
      };
      return requests.send(
        { verb: 'list', key: prefix, signal },
        { url: urlAt(base, objects, query) },
        ({ text }) => {
          const { items, prefixes, nextPageToken } = parseJson(pageSchema, text, 'the listing');
          return {
            objects: items.map(({ name, size, updated }) => ({
              key: name.slice(root.length),
              sizeBytes: Number(size),
              modifiedMs: Date.parse(updated),
            })),
            folders: prefixes.map((folder) => folder.slice(root.length)),
            token: nextPageToken,
          };
        },
      );
    },

    remove: (key, signal) =>
      requests.send(
        { verb: 'delete', key, signal },
        { method: 'DELETE', url: urlAt(base, objectAt(key)) },
        () => {},
      ),
  });
}

/** As in Google's own clients, an emulator is shown no credentials. */
function connection(env: NodeJS.ProcessEnv): { base: URL; credentials: Credentials } {
  const isEmulated = variable(env, 'STORAGE_EMULATOR_HOST') !== undefined;
  const { href } = isEmulated
    ? endpoint(env, 'STORAGE_EMULATOR_HOST', 'http://localhost:9023', 'http')
    : endpoint(env, 'CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE', 'https://storage.googleapis.com/storage/v1/');
  return {
    base: new URL(href.replace(/storage\/v1\/$/, '')),
    credentials: isEmulated ? { sign: (request) => request } : libraryTokens('Google', SCOPE, env),
  };
}

function generationOf({ text }: Reply): string {
  return parseJson(objectSchema, text, 'the reply').generation;
}

/** The service may keep only the start of a part. It ignores bytes that it has already, so a request can be repeated. */
function resumableUpload(requests: Requests, purpose: Purpose, start: URL): (part: Part) => Promise<void> {
  const md5 = createHash('md5');
  let session: URL | undefined;
  return async ({ offset, content, isLast }) => {
    session ??= await requests.send(purpose, { method: 'POST', url: start }, ({ headers: { location } }) => {
      if (!location) throw new Error('the reply names no upload session');
      return linkAt(start, location);
    });
    md5.update(content);
    const end = offset + content.length;
    const hash = isLast ? { 'x-goog-hash': `md5=${md5.digest('base64')}` } : undefined;
    for (let kept = offset; kept < end;) {
      const headers = { 'content-range': `bytes ${kept}-${end - 1}/${isLast ? end : '*'}`, ...hash };
      const request = { method: 'PUT', url: session, headers, body: content.subarray(kept - offset) };
      const from = kept;
      kept = await requests.send(purpose, request, (reply) => {
        if (isLast && reply.status !== 308 && generationOf(reply)) return end;
        const next = Number(/^bytes=0-(\d+)$/.exec(reply.headers.range ?? '')?.[1]) + 1;
        if (next > from && next <= (isLast ? end - 1 : end)) return next;
        throw new Error('the upload makes no progress');
      });
    }
  };
}

function failure(reply: Reply, { verb }: Purpose, location: string): ManagerError {
  const { status } = reply;
  const { message: words } = faultOf(reply);
  const message = `cannot ${verb} ${location}: ${words}`;
  if (status === 412) return changedByAnother(location);
  // A missing bucket has the same status and the same reason.
  if (status === 404 && words.startsWith('No such object') && (verb === 'read' || verb === 'delete'))
    return new ManagerError('not-found', `${location} does not exist`);
  if (status === 401) return new ManagerError('denied', message, { hint: 'check the Google credentials' });
  if (status === 403) {
    const hint = `it needs ${PERMISSIONS[verb]}, and on an instance the storage-rw access scope`;
    return new ManagerError('denied', message, { hint });
  }
  const hint = status === 404 ? "check the bucket's name, or create it" : undefined;
  return new ManagerError('unavailable', message, { hint });
}
