// An S3 bucket that answers reads and listings from memory, each after a fixed delay. MinIO would take far longer to
// list than S3 does. It runs as a process of its own, so that a busy client delays no answer.
import { fork } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { MemoryStore } from '../../../test/store/memory-store.js';

type Objects = MemoryStore['objects'];

const [BUCKET, ROOT, PAGE_KEYS] = ['bucket', 'main/', 1000];
const PROGRAM = fileURLToPath(import.meta.url);

export async function startDistantBucket(delayMs: number) {
  const child = fork(PROGRAM, [String(delayMs)], { serialization: 'advanced' });
  const [port] = await once(child, 'message');
  const ask = async (message: { objects?: Objects }): Promise<number> =>
    (child.send(message), await once(child, 'message'))[0];
  return {
    url: `s3://${BUCKET}/${ROOT.slice(0, -1)}`,
    env: { S3_ENDPOINT: `http://127.0.0.1:${port}`, S3_ACCESS_KEY_ID: 'any', S3_SECRET_ACCESS_KEY: 'any' },
    /** From now on it holds what that store holds now. */
    copy: ({ objects }: MemoryStore) => ask({ objects }),
    requestCount: () => ask({}),
    stop: () => child.disconnect(),
  };
}

/** A page of ListObjectsV2, with every field that S3 sends. */
function pageOf(objects: Objects, keys: string[], query: URLSearchParams): string {
  const [prefix, after] = ['prefix', 'continuation-token'].map((name) => query.get(name) ?? '');
  const nameOf = (key: string) =>
    (query.has('delimiter') && key.slice(0, key.indexOf('/', prefix.length) + 1)) || key;
  const all = [...new Set(keys.filter((key) => key.startsWith(prefix)).map(nameOf))];
  const rest = all.filter((name) => name > after);
  const names = rest.slice(0, PAGE_KEYS);
  const items = names.map((name) => {
    if (name.endsWith('/')) return `<CommonPrefixes><Prefix>${name}</Prefix></CommonPrefixes>`;
    const { body, modifiedMs } = objects.get(name.slice(ROOT.length));
    return (
      `<Contents><Key>${name}</Key><LastModified>${new Date(modifiedMs).toISOString()}</LastModified>` +
      `<ETag>&quot;${createHash('md5').update(body).digest('hex')}&quot;</ETag>` +
      '<ChecksumAlgorithm>CRC64NVME</ChecksumAlgorithm><ChecksumType>FULL_OBJECT</ChecksumType>' +
      `<Size>${body.length}</Size><StorageClass>STANDARD</StorageClass></Contents>`
    );
  });
  const hasMore = rest.length > names.length;
  return (
    '<?xml version="1.0" encoding="UTF-8"?>\n<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">' +
    `<Name>${BUCKET}</Name><Prefix>${prefix}</Prefix>` +
    (hasMore ? `<NextContinuationToken>${names.at(-1)}</NextContinuationToken>` : '') +
    `<KeyCount>${names.length}</KeyCount><MaxKeys>${PAGE_KEYS}</MaxKeys><IsTruncated>${hasMore}</IsTruncated>` +
    `${items.join('')}</ListBucketResult>`
  );
}

async function serve(delayMs: number): Promise<void> {
  let objects: Objects;
  let keys: string[];
  let requestCount = 0;
  const pages = new Map<string, Buffer>();
  const bodyOf = ({ pathname, search, searchParams }: URL): Buffer | undefined => {
    if (!searchParams.has('list-type'))
      return objects.get(decodeURIComponent(pathname).slice(`/${BUCKET}/${ROOT}`.length))?.body;
    if (!pages.has(search)) pages.set(search, Buffer.from(pageOf(objects, keys, searchParams)));
    return pages.get(search);
  };
  const server = http.createServer(async (request, response) => {
    requestCount += 1;
    const due = delay(delayMs);
    const body = bodyOf(new URL(request.url, 'http://bucket'));
    await due;
    if (body) response.writeHead(200, { 'content-length': body.length }).end(body);
    else response.writeHead(404).end('<Error><Code>NoSuchKey</Code></Error>');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  process.on('disconnect', () => process.exit());
  process.on('message', (message: { objects?: Objects }) => {
    if (message.objects) {
      objects = message.objects;
      keys = [...objects.keys()].map((key) => ROOT + key).sort();
      pages.clear();
    }
    process.send(requestCount);
  });
  process.send(server.address().port);
}

if (process.argv[1] === PROGRAM) await serve(Number(process.argv[2]));
