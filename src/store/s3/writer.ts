import { addAbortListener } from 'node:events';
import { Readable } from 'node:stream';
import {
  AbortMultipartUploadCommand,
  CreateMultipartUploadCommand,
  GetBucketEncryptionCommand,
  PutObjectCommand,
  type PutObjectCommandInput,
  type S3Client,
  type UploadPartCommand,
} from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import { systemClock, within } from '../../runtime/clock.js';
import type { S3Bucket } from './bucket.js';
import { isS3Error, type S3Request } from './errors.js';

/** S3 takes 10,000 parts, so an object can be 78 GiB. */
const PART_BYTES = 8 * 1024 * 1024;
const PARTS_IN_FLIGHT = 3;
const ABORT_WAIT_MS = 2000;
/** How services with no key store refuse AES256: MinIO with the first, and those built on Ceph with the others. */
const CANNOT_ENCRYPT = ['NotImplemented', 'InvalidRequest', 'InvalidArgument'];

export type Precondition = Pick<PutObjectCommandInput, 'IfMatch' | 'IfNoneMatch'>;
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
  async put(key: string, Body: Buffer, signal: Signal, precondition?: Precondition): Promise<string> {
    const request = this.#request(key, signal, Body.length);
    const { ETag = '' } = await this.#create(signal, (fields) =>
      this.bucket.send(
        request,
        new PutObjectCommand({ ...this.bucket.object(key), Body, ...precondition, ...fields }),
      ),
    );
    return ETag;
  }

  /** The library cuts the parts and holds a few at a time. Its requests come back here for their deadlines. */
  async upload(key: string, body: AsyncIterable<Buffer>, signal: Signal): Promise<void> {
    const ending = new AbortController();
    using _link = signal && addAbortListener(signal, () => ending.abort());
    // The first failure ends the requests in flight, and is the one that is reported.
    let failure: unknown;
    const fail = (error: unknown): void => {
      failure ??= error;
      ending.abort();
    };
    const send = (command: object): Promise<unknown> =>
      this.#sendForUpload(key, command, signal?.aborted ? signal : ending.signal).catch((error: unknown) => {
        fail(error);
        throw error;
      });
    const upload = new Upload({
      client: Object.assign(Object.create(await this.bucket.client()) as S3Client, { send }),
      params: { ...this.bucket.object(key), Body: Readable.from(body).once('error', fail) },
      partSize: PART_BYTES,
      queueSize: PARTS_IN_FLIGHT,
    });
    await upload.done().catch((error: unknown) => {
      throw failure ?? error;
    });
  }

  async abort(key: string, UploadId: string | undefined, signal?: AbortSignal): Promise<void> {
    await this.bucket.send(
      { verb: 'abandon the upload of', key, action: 's3:AbortMultipartUpload', signal },
      new AbortMultipartUploadCommand({ ...this.bucket.object(key), UploadId }),
    );
  }

  #sendForUpload(key: string, command: object, signal: AbortSignal): Promise<unknown> {
    if (command instanceof PutObjectCommand)
      return this.put(key, command.input.Body as Buffer, signal).then((ETag) => ({ ETag }));
    if (command instanceof CreateMultipartUploadCommand) {
      return this.#create(signal, (fields) =>
        this.bucket.send(
          this.#request(key, signal),
          new CreateMultipartUploadCommand({ ...command.input, ...fields }),
        ),
      );
    }
    if (command instanceof AbortMultipartUploadCommand) {
      // kOps' policy does not allow this, and the first error is the one that matters.
      const aborting = this.abort(key, command.input.UploadId).catch(() => {});
      return within(systemClock, ABORT_WAIT_MS, aborting, () => {});
    }
    return this.bucket.send(this.#request(key, signal, PART_BYTES), command as UploadPartCommand);
  }

  /** Runs a request that creates an object, with the fields that every new object gets. */
  async #create<T>(signal: Signal, send: (fields: Partial<PutObjectCommandInput>) => Promise<T>): Promise<T> {
    const { acl: ACL, endpoint } = this.bucket.settings;
    const encryption = (this.#encryption ??= await this.#chooseEncryption(signal));
    try {
      return await send({ ACL, ...encryption });
    } catch (error) {
      // A KMS key that was asked for is never dropped.
      const optional = endpoint !== undefined && encryption.ServerSideEncryption === 'AES256';
      if (!optional || !isS3Error(error, ...CANNOT_ENCRYPT)) throw error;
      const result = await send({ ACL });
      // Only that success shows that it was the encryption which the service refused.
      this.#encryption = {};
      return result;
    }
  }

  /** Asking for AES256 would override a default KMS key, so it is asked for only where there is no default. */
  async #chooseEncryption(signal: Signal): Promise<Encryption> {
    // kOps asks these services for none, so that is what is known to work.
    if (this.bucket.settings.scheme !== 's3') return {};
    try {
      const answer = await this.bucket.send(
        { verb: 'read the encryption of', key: '', action: 's3:GetEncryptionConfiguration', signal },
        new GetBucketEncryptionCommand({ Bucket: this.bucket.name }),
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
