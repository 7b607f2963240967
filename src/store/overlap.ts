import path from 'node:path';
import { s3Settings } from './s3/settings.js';
import { parseStoreUrl } from './store-url.js';

/** Whether the URLs name one place, or one inside the other, if the same service holds both. */
export function overlap(one: string, other: string): boolean {
  const [first = '', second = ''] = [one, other].map((url) => {
    const location = parseStoreUrl(url);
    if (location.kind === 'file') return path.join(path.resolve(location.root), '/');
    return `${location.kind}://${location.bucket}/${location.prefix}`;
  });
  return first.startsWith(second) || second.startsWith(first);
}

/** What decides which bucket a name means, as far as the variables show it. The text is only for comparing. */
export function serviceOf(url: string, env: NodeJS.ProcessEnv): string {
  const bare = (text = ''): string => text.trim().toLowerCase().replace(/\/+$/, '');
  const named = (...names: string[]): string => names.map((name) => bare(env[name])).join();
  const location = parseStoreUrl(url);
  switch (location.kind) {
    case 'file':
      return '';
    case 'gcs':
      return named('STORAGE_EMULATOR_HOST', 'CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE');
    case 'azure':
      return named('AZURE_STORAGE_SERVICE_ENDPOINT', 'AZURE_STORAGE_ACCOUNT');
    case 's3': {
      const { endpoint, credentials, region = '' } = s3Settings(env, undefined, location.scheme);
      // A service such as Ceph can give each account its own names. Amazon's are shared by a whole partition.
      if (endpoint) return `${bare(endpoint)} ${credentials?.accessKeyId ?? named('AWS_PROFILE')}`;
      return /^(cn|eusc|us-gov|\w+-iso\w?)-/.exec(region)?.[1] ?? 'aws';
    }
  }
}
