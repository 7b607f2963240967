import { ManagerError } from '../runtime/errors.js';
import { redact, redactValue } from '../runtime/redact.js';
import { isKey } from './keys.js';

export type StoreLocation =
  | { kind: 'file'; root: string }
  /** The prefix is empty or ends in a slash. */
  | { kind: 's3'; bucket: string; prefix: string };

const FORMS = 'use s3://BUCKET/PREFIX, file:///DIRECTORY or a directory';
const S3_DIALECT = 'use s3://BUCKET/PREFIX and set S3_ENDPOINT, if the service honours conditional writes';

/** The schemes that kOps knows and we do not. */
const UNSUPPORTED = new Map([
  ['do', { name: 'DigitalOcean Spaces', hint: S3_DIALECT }],
  ['hos', { name: 'Hetzner Object Storage', hint: S3_DIALECT }],
  ['linode', { name: 'Linode Object Storage', hint: S3_DIALECT }],
  ['scw', { name: 'Scaleway Object Storage', hint: S3_DIALECT }],
  ['gs', { name: 'Google Cloud Storage', hint: FORMS }],
  ['swift', { name: 'OpenStack Swift', hint: FORMS }],
  ['azureblob', { name: 'Azure Blob Storage', hint: FORMS }],
  ['k8s', { name: 'the Kubernetes API', hint: FORMS }],
  ['memfs', { name: "kOps' in-memory store", hint: FORMS }],
]);

/** As in kOps, paths and prefixes are taken literally: nothing is percent-decoded. */
export function parseStoreUrl(text: string): StoreLocation {
  const url = text.trim();
  const refuse = (problem: string, hint = FORMS): never => {
    const shown = JSON.stringify(redactValue(url));
    throw new ManagerError('usage', `the backup store ${shown} ${problem}`, { hint });
  };
  if (/\p{Cc}/u.test(url)) return refuse('holds a control character');
  const [, typedScheme, rest = ''] = /^([a-z][a-z\d+.-]*):\/\/(.*)$/i.exec(url) ?? [];
  const scheme = typedScheme?.toLowerCase();
  if (scheme === undefined) {
    if (/^(s3|file):/i.test(url)) return refuse('lacks the // after its scheme');
    return url ? { kind: 'file', root: url } : refuse('is empty');
  }
  // The status shows the store's URL.
  if (scheme === 'file' && !rest.startsWith('/') && redact(url) !== url)
    return refuse('holds a user name or a password');
  if (scheme === 'file') return rest ? { kind: 'file', root: rest } : refuse('names no directory');
  const unsupported = UNSUPPORTED.get(scheme);
  if (unsupported) return refuse(`is in ${unsupported.name}, which is not supported`, unsupported.hint);
  if (scheme !== 's3') return refuse(`has the unknown scheme ${scheme}://`);

  const [bucket = '', ...segments] = rest.split('/');
  if (!/^[a-z\d][\w.-]{1,254}$/i.test(bucket)) return refuse('has no valid bucket name');
  if (bucket.endsWith('--x-s3')) {
    return refuse('is a directory bucket, which lists keys in no order', 'use a general purpose bucket');
  }
  const prefix = segments.filter(Boolean).join('/');
  if (prefix && !isKey(prefix)) return refuse('has a prefix that is too long or has a "." or ".." part');
  return { kind: 's3', bucket, prefix: prefix && `${prefix}/` };
}
