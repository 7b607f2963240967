import { createHash } from 'node:crypto';
import {
  type $Command,
  S3Client,
  type S3ClientResolvedConfig,
  type ServiceInputTypes,
  type ServiceOutputTypes,
} from '@aws-sdk/client-s3';
import { MetadataService } from '@aws-sdk/ec2-metadata-service';
import { withAttemptsTold } from '../../runtime/aws-attempts.js';
import { cancelledOr, withDeadline } from '../../runtime/deadline.js';
import { CONNECT_TIMEOUT_MS, egressAgents } from '../../runtime/egress.js';
import { credentialSearch } from './credentials.js';
import { regionNamedBy, s3Failure, type S3Request } from './errors.js';
import type { S3Settings } from './settings.js';

const FALLBACK_REGION = 'us-east-1';
/** A body gets time for its size at this rate, 100 kB/s, on top of the usual deadline. */
const SLOWEST_BYTES_PER_MS = 100;

/** Sends requests to one bucket, in its own region, each under a deadline and failing with a `ManagerError`. */
export class S3Bucket {
  readonly url: string;
  readonly #clients = new Map<string, S3Client>();
  readonly #agents: ReturnType<typeof egressAgents>;
  #region: string | undefined;

  constructor(
    readonly name: string,
    readonly prefix: string,
    readonly settings: S3Settings,
    readonly timeoutMs: number,
  ) {
    this.url = `${settings.scheme}://${name}/${prefix}`.slice(0, -1);
    this.#agents = egressAgents(settings.env, { keepAlive: true });
    this.#region = settings.region;
  }

  object(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.name, Key: this.prefix + key };
  }

  send<Input extends ServiceInputTypes, Output extends ServiceOutputTypes>(
    request: S3Request,
    command: $Command<Input, Output, S3ClientResolvedConfig, ServiceInputTypes, ServiceOutputTypes>,
  ): Promise<Output> {
    return this.bounded(request, async (abortSignal) => {
      const region = this.#region ?? (await this.#firstRegion());
      try {
        const result = await this.#client(region).send(command, { abortSignal });
        this.#region ??= region;
        return result;
      } catch (error) {
        const own = regionNamedBy(error);
        if (!own || own === region) throw error;
        this.#region = own;
        return this.#client(own).send(command, { abortSignal });
      }
    });
  }

  /** Rejects on time even where the work ignores its signal, as the SDK's search for credentials does. */
  bounded<T>(request: S3Request, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const limitMs = this.timeoutMs + (request.sizeBytes ?? 0) / SLOWEST_BYTES_PER_MS;
    return withDeadline(limitMs, request.signal, work).catch((error: unknown) => {
      throw s3Failure(cancelledOr(error, request.signal), this, request);
    });
  }

  async client(): Promise<S3Client> {
    return this.#client(this.#region ?? (await this.#firstRegion()));
  }

  close(): void {
    for (const client of this.#clients.values()) client.destroy();
  }

  /** A private subnet may reach no region but its own. */
  async #firstRegion(): Promise<string> {
    if (!this.settings.askMetadata) return FALLBACK_REGION;
    return new MetadataService({ httpOptions: { timeout: 1000 }, retries: 0 })
      .request('latest/meta-data/placement/region', {})
      .catch(() => FALLBACK_REGION);
  }

  #client(region: string): S3Client {
    const { endpoint, credentials, dualStack } = this.settings;
    const known = this.#clients.get(region);
    if (known) return known;
    const client = new S3Client({
      region,
      endpoint,
      ignoreConfiguredEndpointUrls: this.settings.ignoreConfiguredEndpointUrls,
      credentials: credentials && { ...credentials },
      credentialDefaultProvider: credentialSearch(this.settings.env),
      forcePathStyle: endpoint !== undefined,
      useDualstackEndpoint: dualStack,
      // Bodies carry Content-MD5 instead, which locked buckets accept and every S3 look-alike knows.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      expectContinueHeader: false,
      requestHandler: { connectionTimeout: CONNECT_TIMEOUT_MS, ...this.#agents },
    });
    client.middlewareStack.add(
      (next, { commandName = '' }) =>
        (args) => {
          const { body = '', headers } = args.request as {
            body?: Buffer | string;
            headers: Record<string, string>;
          };
          if (/^(PutObject|UploadPart|DeleteObjects)Command$/.test(commandName))
            headers['content-md5'] = createHash('md5').update(body).digest('base64');
          return next(args);
        },
      { step: 'build' },
    );
    this.#clients.set(region, withAttemptsTold('s3', client));
    return client;
  }
}
