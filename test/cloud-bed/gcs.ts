// Cloud Storage's JSON API, after its discovery document (storage v1) and its guide to resumable uploads.
import { createHash, randomUUID } from 'node:crypto';
import { googleError, withFields } from './gce.js';
import { type Answer, type Asked, route, serveFake } from './http.js';

interface Stored {
  content: Buffer;
  generation: string;
  updatedMs: number;
}
type Bucket = Map<string, Stored>;

const CHUNK_UNIT = 256 * 1024;
const md5Of = (content: Buffer) => createHash('md5').update(content).digest('base64');

function resourceOf(name: string, { content, generation, updatedMs }: Stored) {
  const updated = new Date(updatedMs).toISOString();
  return {
    kind: 'storage#object',
    name,
    generation,
    size: String(content.length),
    md5Hash: md5Of(content),
    updated,
  };
}

export class FakeGcs {
  readonly #buckets = new Map<string, Bucket>();
  readonly #sessions = new Map<string, { content: Buffer; answer?: Answer }>();
  #generation = 1_700_000_000_000_000n;
  server: Awaited<ReturnType<typeof serveFake>>;
  pageSize = 1000;
  /** The most that it keeps of one request of a resumable upload. */
  keepsBytes = Infinity;
  /** Where set, the token that a request must have. */
  token: (() => string) | undefined;
  intercept = (_asked: Asked, answer: () => Answer): Answer | undefined | Promise<Answer | undefined> =>
    answer();

  static async start(address = '127.0.0.1'): Promise<FakeGcs> {
    const gcs = new FakeGcs();
    gcs.server = await serveFake(address, (asked) => gcs.intercept(asked, () => gcs.#answer(asked)));
    return gcs;
  }

  bucket(): string {
    const name = `test-${this.#buckets.size}`;
    this.#buckets.set(name, new Map());
    return name;
  }

  #answer(asked: Asked): Answer {
    const { url, query, headers, body } = asked;
    if (this.token && headers.authorization !== `Bearer ${this.token()}`)
      return googleError(401, 'authError', 'Invalid Credentials');
    const bucketName = /\/b\/([^/]+)/.exec(url.pathname)[1];
    const bucket = this.#buckets.get(bucketName);
    // A download's errors are plain text.
    const missing = (words: string): Answer =>
      query.alt === 'media' ? [404, words] : googleError(404, 'notFound', words);
    if (!bucket) return missing('The specified bucket does not exist.');
    const withObject = (answer: (name: string) => Answer) => (encoded: string) => {
      const name = decodeURIComponent(encoded);
      return bucket.has(name) ? answer(name) : missing(`No such object: ${bucketName}/${name}`);
    };
    return route(asked, {
      'GET /storage/v1/b/[^/]+/o': () => this.#list(bucket, query),
      'GET /storage/v1/b/[^/]+/o/([^/]+)': withObject((name) => {
        const stored = bucket.get(name);
        if (query.alt !== 'media') return [200, resourceOf(name, stored)];
        return [200, stored.content, { 'x-goog-generation': stored.generation }];
      }),
      'DELETE /storage/v1/b/[^/]+/o/([^/]+)': withObject((name) => (bucket.delete(name), [204])),
      'POST /upload/storage/v1/b/[^/]+/o': () => {
        if (query.uploadType === 'media') return this.#create(bucket, asked, body);
        const id = randomUUID();
        this.#sessions.set(id, { content: Buffer.alloc(0) });
        return [200, '', { location: `${url.href}&upload_id=${id}` }];
      },
      'PUT /upload/storage/v1/b/[^/]+/o': () => this.#continue(bucket, asked),
    });
  }

  #create(bucket: Bucket, { query: { name, ifGenerationMatch }, headers }: Asked, content: Buffer): Answer {
    const old = bucket.get(name);
    if (ifGenerationMatch !== undefined && ifGenerationMatch !== (old?.generation ?? '0'))
      return googleError(
        412,
        'conditionNotMet',
        'At least one of the pre-conditions you specified did not hold.',
      );
    // The real service lets short bursts through, which nothing may count on.
    if (old && Date.now() - old.updatedMs < 1000)
      return googleError(
        429,
        'rateLimitExceeded',
        `The object ${name} exceeded the rate limit for object mutation operations.`,
      );
    if ((headers['x-goog-hash'] ?? `md5=${md5Of(content)}`) !== `md5=${md5Of(content)}`)
      return googleError(400, 'invalid', "Provided MD5 hash doesn't match calculated MD5 hash.");
    bucket.set(name, { content, generation: String(++this.#generation), updatedMs: Date.now() });
    return [200, resourceOf(name, bucket.get(name))];
  }

  #continue(bucket: Bucket, asked: Asked): Answer {
    const session = this.#sessions.get(asked.query.upload_id);
    if (session.answer) return session.answer;
    const [, first, last, total] = /^bytes (\d+)-(\d+)\/(\d+|\*)$/
      .exec(asked.headers['content-range'])
      .map(Number);
    const { length } = asked.body;
    if (
      first > session.content.length ||
      last - first + 1 !== length ||
      (!total && length % CHUNK_UNIT !== 0)
    )
      return googleError(400, 'invalid', 'Invalid request.');
    const fresh = asked.body.subarray(session.content.length - first).subarray(0, this.keepsBytes);
    session.content = Buffer.concat([session.content, fresh]);
    if (session.content.length === total)
      return (session.answer = this.#create(bucket, asked, session.content));
    return [308, '', { range: `bytes=0-${session.content.length - 1}` }];
  }

  #list(
    bucket: Bucket,
    { prefix = '', delimiter, startOffset = '', pageToken = '', fields }: Asked['query'],
  ): Answer {
    const folderOf = (name: string) => {
      const end = delimiter ? name.indexOf(delimiter, prefix.length) : -1;
      return end < 0 ? name : name.slice(0, end + 1);
    };
    const names = [...bucket.keys()].filter((name) => name.startsWith(prefix) && name >= startOffset);
    const entries = [...new Set(names.map(folderOf))]
      .sort()
      .filter((name) => name > Buffer.from(pageToken, 'base64').toString());
    const page = entries.slice(0, this.pageSize);
    const items = page.filter((name) => bucket.has(name)).map((name) => resourceOf(name, bucket.get(name)));
    const prefixes = page.filter((name) => !bucket.has(name));
    const body = {
      kind: 'storage#objects',
      ...(entries.length > page.length && { nextPageToken: Buffer.from(page.at(-1)).toString('base64') }),
      ...(prefixes.length > 0 && { prefixes }),
      ...(items.length > 0 && { items }),
    };
    return [200, withFields(body, fields)];
  }
}
