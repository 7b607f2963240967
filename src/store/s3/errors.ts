import { ManagerError, messageOf } from '../../runtime/errors.js';
import { locationOf } from '../keys.js';
import { changedByAnother, type StoreCall } from '../object-store.js';

/** What a request was for, in the words of its error. */
export interface S3Request extends StoreCall {
  verb: string;
  key: string;
  /** The IAM actions that it needs. */
  action: string;
  sizeBytes?: number;
}

interface SdkError extends Error {
  code?: string;
  Region?: string;
  $metadata?: { httpStatusCode?: number };
  $response?: { headers?: Record<string, string> };
}

const BAD_CREDENTIALS = [
  'CredentialsProviderError',
  'InvalidAccessKeyId',
  'SignatureDoesNotMatch',
  'ExpiredToken',
  'InvalidToken',
];

function sdkErrorOf(error: unknown): SdkError | undefined {
  const inner = error instanceof ManagerError ? error.cause : error;
  return inner instanceof Error ? inner : undefined;
}

/** Whether S3 answered with one of these error codes. */
export function isS3Error(error: unknown, ...names: string[]): boolean {
  return names.includes(sdkErrorOf(error)?.name ?? '');
}

/** For `.catch`: an answer with this error code gives undefined. */
export function ignoringS3(name: string): (error: unknown) => undefined {
  return (error) => {
    if (!isS3Error(error, name)) throw error;
  };
}

/** The bucket's region, where a refusal names it. */
export function regionNamedBy(error: unknown): string | undefined {
  const sdkError = sdkErrorOf(error);
  if (![301, 307, 400].includes(sdkError?.$metadata?.httpStatusCode ?? 0)) return undefined;
  const region = sdkError?.$response?.headers?.['x-amz-bucket-region'] ?? sdkError?.Region;
  return region && /^[a-z\d-]{1,63}$/.test(region) ? region : undefined;
}

export function s3Failure(
  cause: unknown,
  store: { url: string },
  { verb, key, action }: S3Request,
): ManagerError {
  if (cause instanceof ManagerError) return cause;
  const location = locationOf(store, key);
  const error = sdkErrorOf(cause);
  const status = error?.$metadata?.httpStatusCode;
  // A connection that fails on every address has a code and no message.
  const detail = status ? `${messageOf(cause)} (${error.name})` : messageOf(cause) || error?.code;
  const message = `cannot ${verb} ${location}: ${detail}`;
  const fail = (code: 'denied' | 'unavailable', hint: string): ManagerError =>
    new ManagerError(code, message, { cause, hint });

  if (status === 412 || isS3Error(cause, 'ConditionalRequestConflict'))
    return changedByAnother(location, cause);
  if (isS3Error(cause, 'NoSuchBucket')) return fail('unavailable', "check the bucket's name, or create it");
  if (isS3Error(cause, 'RequestTimeTooSkewed')) return fail('denied', "set this host's clock");
  if (isS3Error(cause, ...BAD_CREDENTIALS)) {
    return fail(
      'denied',
      'check the instance profile, the AWS_* credentials or, with S3_ENDPOINT, the S3_* ones',
    );
  }
  if (isS3Error(cause, 'AccessControlListNotSupported')) return fail('denied', 'unset KOPS_STATE_S3_ACL');
  if (status === 401 || status === 403) {
    const named = /to perform: ([\w-]+:\w+)/.exec(messageOf(cause))?.[1];
    return new ManagerError('denied', `${message}; it needs ${named ?? action}`, {
      cause,
      hint: 'allow that in the IAM policy, and check that the bucket policy does not deny it',
    });
  }
  if (status && /KMS/.test(`${error.name} ${error.message}`)) {
    return fail('unavailable', "check that the KMS key exists in the bucket's region and is enabled");
  }
  return fail('unavailable', 'check that this host reaches S3, and the endpoint if one is set');
}
