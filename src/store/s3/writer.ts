import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  type CompletedPart,
  CreateMultipartUploadCommand,
  GetBucketEncryptionCommand,
  PutObjectCommand,
  type PutObjectCommandInput,
  UploadPartCommand,
} from '@aws-sdk/client-s3';
import { systemClock, within } from '../../runtime/clock.js';
import type { PutCondition } from '../object-store.js';
import { contentMd5, type S3Bucket, type S3Request } from './bucket.js';
import { isS3Error } from './errors.js';

/** S3 takes 10,000 parts, so an object can be 78 GiB. */
const PART_BYTES = 8 * 1024 * 1024;
const PARTS_IN_FLIGHT = 3;
const ABORT_WAIT_MS = 2000;

type Encryption = Pick<PutObjectCommandInput, 'ServerSideEncryption' | 'SSEKMSKeyId'>;
type Signal = AbortSignal | undefined;

/** Writes objects, with the encryption and the ACL that the bucket calls for. */
export class S3Writer {
  #encryption: Encryption | undefined;

  constructor(private readonly bucket: S3Bucket) {
    const { kmsKeyId } = bucket.settings;
    if (kmsKeyId) this.#encryption = { ServerSideEncryption: 'aws:kms', SSEKMSKeyId: kmsKeyId };
  }

  /** One request. Returns the ETag. */
  async put(key: string, body: Buffer, signal: Signal, condition?: PutCondition): Promise<string> {
    const input = {
      Body: body,
      ContentMD5: contentMd5(body),
      ...(condition && ('ifVersion' in condition ? { IfMatch: condition.ifVersion } : { IfNoneMatch: '*' })),
    };
    const request = this.#request(key, signal, body.length);
    const { ETag = '' } = await this.#create(key, signal, (object) =>
      this.bucket.send(request, (s3, http) => s3.send(new PutObjectCommand({ ...object, ...input }), http)),
    );
    return ETag;
  }

  /** Holds a few parts in memory at a time, and gives each its own deadline. */
  async upload(key: string, body: AsyncIterable<Buffer>, signal: Signal): Promise<void> {
    const { bucket } = this;
    const failed = new AbortController();
    const cancel = (): void => failed.abort();
    const sending: Promise<CompletedPart>[] = [];
    let uploadId: string | undefined;
    signal?.addEventListener('abort', cancel);
    try {
      for await (const part of inParts(body)) {
        if (!uploadId && part.length < PART_BYTES) return void (await this.put(key, part, signal));
        uploadId ??= await this.#begin(key, signal);
        if (part.length === 0) continue;
        const sent = this.#sendPart(key, uploadId, sending.length + 1, part, failed.signal);
        // It is awaited below, by when it may have failed already.
        sent.catch(() => {});
        sending.push(sent);
        await sending.at(-PARTS_IN_FLIGHT);
      }
      const input = { UploadId: uploadId, MultipartUpload: { Parts: await Promise.all(sending) } };
      await bucket.send(this.#request(key, signal, PART_BYTES), (s3, http) =>
        s3.send(new CompleteMultipartUploadCommand({ ...bucket.object(key), ...input }), http),
      );
    } catch (error) {
      cancel();
      // kOps' policy does not allow this, and the first error is the one that matters.
      const aborting = uploadId === undefined ? undefined : this.abort(key, uploadId).catch(() => {});
      if (aborting) await within(systemClock, ABORT_WAIT_MS, aborting, () => {});
      throw error;
    } finally {
      signal?.removeEventListener('abort', cancel);
    }
  }

  async abort(key: string, uploadId: string, signal?: AbortSignal): Promise<void> {
    const { bucket } = this;
    await bucket.send(
      { verb: 'abandon the upload of', key, action: 's3:AbortMultipartUpload', signal },
      (s3, http) =>
        s3.send(new AbortMultipartUploadCommand({ ...bucket.object(key), UploadId: uploadId }), http),
    );
  }

  #begin(key: string, signal: Signal): Promise<string> {
    return this.#create(key, signal, (object) =>
      this.bucket.send(this.#request(key, signal), async (s3, http) => {
        const { UploadId } = await s3.send(new CreateMultipartUploadCommand(object), http);
        if (!UploadId) throw new Error('the answer holds no upload id');
        return UploadId;
      }),
    );
  }

  async #sendPart(
    key: string,
    id: string,
    number: number,
    body: Buffer,
    signal: Signal,
  ): Promise<CompletedPart> {
    const input = { UploadId: id, PartNumber: number, Body: body, ContentMD5: contentMd5(body) };
    const { ETag } = await this.bucket.send(this.#request(key, signal, body.length), (s3, http) =>
      s3.send(new UploadPartCommand({ ...this.bucket.object(key), ...input }), http),
    );
    return { PartNumber: number, ETag };
  }

  /** Runs a request that creates an object, with the fields that every new object gets. */
  async #create<T>(
    key: string,
    signal: Signal,
    send: (object: PutObjectCommandInput) => Promise<T>,
  ): Promise<T> {
    const { acl, endpoint } = this.bucket.settings;
    const object = { ...this.bucket.object(key), ACL: acl };
    const encryption = (this.#encryption ??= await this.#chooseEncryption(signal));
    try {
      return await send({ ...object, ...encryption });
    } catch (error) {
      // MinIO with no key service cannot encrypt. A KMS key that was asked for is never dropped.
      const optional = endpoint !== undefined && encryption.ServerSideEncryption === 'AES256';
      if (!optional || !isS3Error(error, 'NotImplemented')) throw error;
      this.#encryption = {};
      return send(object);
    }
  }

  /** Asking for AES256 would override a default KMS key, so it is asked for only where there is no default. */
  async #chooseEncryption(signal: Signal): Promise<Encryption> {
    const request = {
      verb: 'read the encryption of',
      key: '',
      action: 's3:GetEncryptionConfiguration',
      signal,
    };
    try {
      const answer = await this.bucket.send(request, (s3, http) =>
        s3.send(new GetBucketEncryptionCommand({ Bucket: this.bucket.name }), http),
      );
      const rules = answer.ServerSideEncryptionConfiguration?.Rules ?? [];
      if (rules.some((rule) => rule.ApplyServerSideEncryptionByDefault)) return {};
    } catch (error) {
      if (isS3Error(error, 'AccessDenied', 'NotImplemented', 'MethodNotAllowed')) return {};
      if (!isS3Error(error, 'ServerSideEncryptionConfigurationNotFoundError')) throw error;
    }
    return { ServerSideEncryption: 'AES256' };
  }

  #request(key: string, signal: Signal, sizeBytes = 0): S3Request {
    const { acl, kmsKeyId } = this.bucket.settings;
    const actions = [
      's3:PutObject',
      acl && 's3:PutObjectAcl',
      kmsKeyId && 'kms:GenerateDataKey, kms:Decrypt',
    ];
    return { verb: 'write', key, action: actions.filter(Boolean).join(', '), signal, sizeBytes };
  }
}

/** Full parts, then always one that is shorter, if need be empty. */
async function* inParts(body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let part = Buffer.allocUnsafe(PART_BYTES);
  let filled = 0;
  for await (const chunk of body) {
    for (let taken = 0; taken < chunk.length;) {
      const copied = chunk.copy(part, filled, taken);
      taken += copied;
      filled += copied;
      if (filled < PART_BYTES) continue;
      yield part;
      part = Buffer.allocUnsafe(PART_BYTES);
      filled = 0;
    }
  }
  yield part.subarray(0, filled);
}
