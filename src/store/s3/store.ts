import type { Readable } from 'node:stream';
import {
  GetObjectCommand,
  ListMultipartUploadsCommand,
  ListObjectsV2Command,
  type ListObjectsV2CommandOutput,
} from '@aws-sdk/client-s3';
import { ManagerError } from '../../runtime/errors.js';
import { Serial } from '../../runtime/serial.js';
import { checkKey, checkSmall, folderOf, isKey, isSegment, locationOf } from '../keys.js';
import {
  changedByAnother,
  type DeleteCall,
  type ListedObject,
  type ObjectStore,
  type StoreCall,
  type StoredObject,
  type PutCall,
  type Download,
} from '../object-store.js';
import { S3Bucket } from './bucket.js';
import { deleteAllVersions } from './delete.js';
import { isS3Error, s3Failure, type S3Request, ignoringS3 } from './errors.js';
import { probeConditions, type Spelling } from './probe.js';
import type { S3Settings } from './settings.js';
import { S3Writer } from './writer.js';

const DEFAULT_TIMEOUT_MS = 15_000;

/** A store under one prefix of an S3 bucket. */
export class S3Store implements ObjectStore {
  readonly url: string;
  readonly #bucket: S3Bucket;
  readonly #writer: S3Writer;
  /** Every probe writes one object, and Ceph may answer 500 to many writes of it at once. */
  readonly #probes = new Serial();
  /** Known once the service has been probed. */
  #spelling: Spelling | undefined;

  constructor(
    { bucket, prefix }: { bucket: string; prefix: string },
    settings: S3Settings,
    { timeoutMs = DEFAULT_TIMEOUT_MS }: { timeoutMs?: number } = {},
  ) {
    this.#bucket = new S3Bucket(bucket, prefix, settings, timeoutMs);
    this.#writer = new S3Writer(this.#bucket);
    this.url = this.#bucket.url;
  }

  async get(key: string, options?: StoreCall): Promise<StoredObject | undefined> {
    const object = await this.#open(key, options);
    if (!object) return undefined;
    const chunks: Buffer[] = [];
    for await (const chunk of object.body) {
      checkSmall(locationOf(this, key), object.sizeBytes);
      chunks.push(chunk);
    }
    return { body: Buffer.concat(chunks), version: object.version };
  }

  async put(key: string, body: Buffer | string, { condition, signal }: PutCall = {}): Promise<string> {
    checkKey(key);
    const content = Buffer.from(body);
    if (condition && 'ifVersion' in condition)
      return this.#replace(key, content, condition.ifVersion, signal);
    return this.#writer.put(key, content, signal, condition && { IfNoneMatch: '*' });
  }

  async download(key: string, options?: StoreCall): Promise<Download> {
    const object = await this.#open(key, options);
    if (!object) throw new ManagerError('not-found', `${locationOf(this, key)} does not exist`);
    return object;
  }

  async upload(key: string, body: AsyncIterable<Buffer>, options?: StoreCall): Promise<void> {
    checkKey(key);
    await this.#writer.upload(key, body, options?.signal);
  }

  async *list(prefix: string, options?: StoreCall & { after?: string }): AsyncIterable<ListedObject> {
    const root = this.#bucket.prefix;
    const input = options?.after ? { StartAfter: root + options.after } : {};
    for await (const page of this.#pages(prefix, input, options)) {
      for (const { Key = '', Size = 0, LastModified } of page.Contents ?? []) {
        const key = Key.slice(root.length);
        // The console makes a folder by writing a key that ends in a slash.
        if (isKey(key)) yield { key, sizeBytes: Size, modifiedMs: LastModified?.getTime() ?? 0 };
      }
    }
  }

  async listFolders(prefix: string, options?: StoreCall): Promise<string[]> {
    const names: string[] = [];
    const start = this.#bucket.prefix.length + prefix.length;
    for await (const page of this.#pages(prefix, { Delimiter: '/' }, options)) {
      for (const { Prefix = '' } of page.CommonPrefixes ?? []) names.push(Prefix.slice(start, -1));
    }
    return names.filter(isSegment).sort();
  }

  async delete(keys: string[], options?: DeleteCall): Promise<{ key: string; reason: string }[]> {
    keys.forEach(checkKey);
    return deleteAllVersions(this.#bucket, keys, options);
  }

  /** kOps' IAM policy allows none of this. There it removes nothing, and a lifecycle rule must do the job. */
  async sweepUnfinished(beforeMs: number, { signal }: StoreCall = {}): Promise<number> {
    const { name, prefix, settings } = this.#bucket;
    const request = { verb: 'list the uploads to', key: '', action: 's3:ListBucketMultipartUploads', signal };
    // MinIO takes the prefix for a whole key.
    const input = { Bucket: name, Prefix: settings.endpoint ? undefined : prefix };
    let swept = 0;
    try {
      for (let markers = {}; ;) {
        const page = await this.#bucket.send(
          request,
          new ListMultipartUploadsCommand({ ...input, ...markers }),
        );
        for (const { Key, UploadId, Initiated } of page.Uploads ?? []) {
          if (!Key?.startsWith(prefix) || !UploadId || !Initiated || Initiated.getTime() >= beforeMs)
            continue;
          await this.#writer
            .abort(Key.slice(prefix.length), UploadId, signal)
            .catch(ignoringS3('NoSuchUpload'));
          swept += 1;
        }
        if (!page.IsTruncated || !(page.NextKeyMarker || page.NextUploadIdMarker)) return swept;
        markers = { KeyMarker: page.NextKeyMarker, UploadIdMarker: page.NextUploadIdMarker };
      }
    } catch (error) {
      if (isS3Error(error, 'AccessDenied')) return swept;
      throw error;
    }
  }

  async checkConditionalWrites(options?: StoreCall): Promise<void> {
    await this.#probes.run(() => this.#probe(options?.signal));
  }

  close(): void {
    this.#bucket.close();
  }

  async #probe(signal?: AbortSignal): Promise<void> {
    this.#spelling = await probeConditions(this, this.#writer, signal);
  }

  async #replace(key: string, body: Buffer, version: string, signal?: AbortSignal): Promise<string> {
    const { endpoint } = this.#bucket.settings;
    // MinIO lets If-Match pass when the key is missing.
    if (endpoint && (await this.get(key, { signal }))?.version !== version)
      throw changedByAnother(locationOf(this, key));
    const spelling = this.#spelling;
    try {
      return await this.#writer.put(key, body, signal, { IfMatch: spelling?.(version) ?? version });
    } catch (error) {
      if (isS3Error(error, 'NoSuchKey')) throw changedByAnother(locationOf(this, key), error);
      if (!endpoint || spelling || !isS3Error(error, 'PreconditionFailed')) throw error;
      // The version was right a moment ago, so it may be its spelling that the service refuses.
      await this.#probes.run(async () => {
        if (!this.#spelling) await this.#probe(signal);
      });
      return this.#replace(key, body, version, signal);
    }
  }

  /** Only NoSuchKey means absent. A 404 may also be a missing bucket, or a proxy's. */
  async #open(
    key: string,
    { signal }: StoreCall = {},
  ): Promise<(Download & { version: string }) | undefined> {
    checkKey(key);
    const action = 's3:GetObject, and s3:ListBucket to tell that a key is missing';
    const request = { verb: 'read', key, action, signal };
    const command = new GetObjectCommand(this.#bucket.object(key));
    const answer = await this.#bucket.send(request, command).catch(ignoringS3('NoSuchKey'));
    if (!answer) return undefined;
    const { Body, ContentLength = 0, ETag = '' } = answer;
    // A failure before the first read surfaces at that read.
    const stream = (Body as Readable).on('error', () => {});
    return { sizeBytes: ContentLength, version: ETag, body: this.#chunks(stream, request) };
  }

  async *#chunks(stream: Readable, request: S3Request): AsyncGenerator<Buffer> {
    const chunks = stream[Symbol.asyncIterator]() as AsyncIterator<Buffer>;
    try {
      for (;;) {
        const next = await this.#bucket.bounded(request, () => chunks.next());
        if (next.done) return;
        yield next.value;
      }
    } finally {
      stream.destroy();
    }
  }

  async *#pages(
    prefix: string,
    extra: object,
    { signal }: StoreCall = {},
  ): AsyncGenerator<ListObjectsV2CommandOutput> {
    folderOf(prefix);
    const request = { verb: 'list', key: prefix, action: 's3:ListBucket', signal };
    const input = { Bucket: this.#bucket.name, Prefix: this.#bucket.prefix + prefix, ...extra };
    let token: string | undefined;
    do {
      const page = await this.#bucket.send(
        request,
        new ListObjectsV2Command({ ...input, ContinuationToken: token }),
      );
      token = page.IsTruncated ? page.NextContinuationToken : undefined;
      // A short list, or some other server's 200, must not read as "no backups".
      if (page.IsTruncated !== false && !token) {
        throw s3Failure(new Error('the listing is incomplete'), this, request);
      }
      yield page;
    } while (token);
  }
}
