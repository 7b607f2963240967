import { AWS_DENIED, AWS_THROTTLED } from '../../runtime/aws-attempts.js';
import { CONNECT_TIMEOUT_MS, egressAgents } from '../../runtime/egress.js';
import { ManagerError, messageOf } from '../../runtime/errors.js';

interface ClientSettings {
  region: string;
  maxAttempts: number;
  requestHandler: object;
  endpoint?: string;
  credentials?: { accessKeyId: string; secretAccessKey: string; sessionToken?: string };
}

/** The SDK reads the process's own environment; `env` is passed on so that `--env-file` counts too. */
export function clientSettings(
  env: NodeJS.ProcessEnv,
  service: 'EC2' | 'ROUTE_53',
  region: string,
): ClientSettings {
  const endpoint = env[`AWS_ENDPOINT_URL_${service}`] || env.AWS_ENDPOINT_URL;
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  const keys = accessKeyId && secretAccessKey && !env.AWS_PROFILE && { accessKeyId, secretAccessKey };
  return {
    region,
    // Callers retry, after looking again: a call that failed may have taken effect.
    maxAttempts: 1,
    requestHandler: {
      connectionTimeout: CONNECT_TIMEOUT_MS,
      requestTimeout: 10_000,
      socketTimeout: 10_000,
      throwOnRequestTimeout: true,
      // Calls are a minute apart, by when a kept connection may have been dropped.
      ...egressAgents(env, { keepAlive: false }),
    },
    ...(endpoint && { endpoint }),
    ...(keys && { credentials: { ...keys, sessionToken: env.AWS_SESSION_TOKEN } }),
  };
}

/** Awaits one AWS call and words its failure. `action` is the IAM action, such as `ec2:AttachVolume`. */
export async function call<T>(action: string, reply: Promise<T>): Promise<T> {
  try {
    return await reply;
  } catch (cause) {
    if (cause instanceof ManagerError) throw cause;
    const { name, $metadata } = cause as Error & { $metadata?: { httpStatusCode?: number } };
    if (AWS_DENIED.test(name)) {
      throw new ManagerError('denied', `AWS refused ${action}`, {
        hint: `allow ${action} in the instance's IAM role`,
        cause,
      });
    }
    if (AWS_THROTTLED.test(name))
      throw new ManagerError('unavailable', `AWS is throttling ${action}`, { cause });
    if (name === 'CredentialsProviderError') {
      throw new ManagerError('denied', `there are no AWS credentials for ${action}`, {
        hint: 'give the instance an IAM role through an instance profile',
        cause,
      });
    }
    const status = $metadata?.httpStatusCode ?? 0;
    const code = status >= 400 && status < 500 ? 'refused' : 'unavailable';
    const reason = status ? `${name}: ${messageOf(cause)}` : messageOf(cause) || name;
    throw new ManagerError(code, `${action} failed: ${reason}`, { cause });
  }
}

/** AWS's own error code, such as `VolumeInUse`, behind an error from `call`. */
export function awsCode(error: unknown): string | undefined {
  return error instanceof ManagerError && error.cause instanceof Error ? error.cause.name : undefined;
}

/** Follows a listing to its end, also past empty pages. */
export async function everyPage<Page extends { NextToken?: string | undefined }>(
  action: string,
  fetchPage: (token: string | undefined) => Promise<Page>,
): Promise<Page[]> {
  const pages: Page[] = [];
  do {
    if (pages.length === 1000) throw new ManagerError('unavailable', `${action} gave pages without end`);
    pages.push(await call(action, fetchPage(pages.at(-1)?.NextToken)));
  } while (pages.at(-1)?.NextToken);
  return pages;
}
