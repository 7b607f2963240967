import { invalid } from '../../runtime/errors.js';

const CANNED_ACLS = [
  'private',
  'public-read',
  'public-read-write',
  'authenticated-read',
  'aws-exec-read',
  'bucket-owner-read',
  'bucket-owner-full-control',
] as const;

export interface S3Settings {
  /** `s3`, or kOps' name for another cloud's S3 service. */
  scheme: string;
  /** Set for anything but Amazon's own endpoints. */
  endpoint: string | undefined;
  /** Where the first request goes. The bucket's own region replaces it. */
  region: string | undefined;
  /** Whether instance metadata may be asked for the region. */
  askMetadata: boolean;
  dualStack: boolean;
  /** Keeps the SDK from taking an endpoint from the process's variables, which are not a second store's. */
  ignoreConfiguredEndpointUrls: true | undefined;
  /** If undefined, the SDK looks for them. */
  credentials:
    { accessKeyId: string; secretAccessKey: string; sessionToken?: string | undefined } | undefined;
  acl: (typeof CANNED_ACLS)[number] | undefined;
  kmsKeyId: string | undefined;
  /** For the proxy's variables. */
  env: NodeJS.ProcessEnv;
}

/** Reads kOps' variables and the SDK's. Those that begin `S3_` count only with `S3_ENDPOINT`. */
export function s3Settings(env: NodeJS.ProcessEnv, kmsKeyId?: string, scheme = 's3'): S3Settings {
  const read = (name: string): string | undefined => filled(env[name]);
  const endpointName = ['S3_ENDPOINT', 'AWS_ENDPOINT_URL_S3', 'AWS_ENDPOINT_URL'].find(read);
  // Or the backups would go to whoever has that bucket's name on AWS.
  if (scheme !== 's3' && endpointName !== 'S3_ENDPOINT') {
    throw invalid(
      `a ${scheme}:// store needs S3_ENDPOINT`,
      "set it to the service's URL, with S3_ACCESS_KEY_ID and S3_SECRET_ACCESS_KEY",
    );
  }
  const endpoint = endpointName && read(endpointName);
  if (endpoint && !(/^https?:\/\//i.test(endpoint) && URL.canParse(endpoint))) {
    throw invalid(
      `${endpointName} is not an http:// or https:// URL`,
      'write it like https://s3.example.com:9000',
    );
  }

  const family = endpointName === 'S3_ENDPOINT' ? 'S3' : 'AWS';
  const accessKeyId = read(`${family}_ACCESS_KEY_ID`);
  const secretAccessKey = read(`${family}_SECRET_ACCESS_KEY`);
  const sessionToken = family === 'AWS' ? read('AWS_SESSION_TOKEN') : undefined;
  const credentials =
    accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey, sessionToken } : undefined;
  // Falling back would show the instance's AWS credentials to another party's endpoint.
  if (family === 'S3' && !credentials) {
    const missing = accessKeyId ? 'S3_SECRET_ACCESS_KEY' : 'S3_ACCESS_KEY_ID';
    throw invalid(
      `S3_ENDPOINT is set, but ${missing} is not`,
      'set both S3_ACCESS_KEY_ID and S3_SECRET_ACCESS_KEY',
    );
  }

  const typedAcl = read('KOPS_STATE_S3_ACL');
  const acl = CANNED_ACLS.find((name) => name === typedAcl?.toLowerCase());
  if (typedAcl && !acl) {
    throw invalid(
      `KOPS_STATE_S3_ACL is ${JSON.stringify(typedAcl)}, which is no canned ACL`,
      `use one of ${CANNED_ACLS.join(', ')}`,
    );
  }

  return {
    scheme,
    endpoint,
    region: family === 'S3' ? read('S3_REGION') : (read('AWS_REGION') ?? read('AWS_DEFAULT_REGION')),
    askMetadata: !endpoint && read('AWS_EC2_METADATA_DISABLED')?.toLowerCase() !== 'true',
    // A host with only IPv6 reaches no other endpoint.
    dualStack: !endpoint && read('AWS_USE_DUALSTACK_ENDPOINT')?.toLowerCase() !== 'false',
    ignoreConfiguredEndpointUrls: read('AWS_IGNORE_CONFIGURED_ENDPOINT_URLS') === 'true' || undefined,
    credentials,
    acl,
    kmsKeyId: filled(kmsKeyId),
    env,
  };
}

function filled(text: string | undefined): string | undefined {
  return text?.trim() === '' ? undefined : text?.trim();
}
