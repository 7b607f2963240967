import { invalid } from '../runtime/errors.js';
import { redact, redactValue } from '../runtime/redact.js';
import { isKey } from './keys.js';

export interface BucketLocation {
  kind: 's3' | 'gcs' | 'azure';
  scheme: string;
  bucket: string;
  /** Empty, or ends in a slash. */
  prefix: string;
}
export type StoreLocation = { kind: 'file'; root: string } | BucketLocation;

/** Each scheme, and the back end that serves it. */
const KINDS = new Map<string, BucketLocation['kind']>([
  ['s3', 's3'],
  ['do', 's3'],
  ['hos', 's3'],
  ['scw', 's3'],
  ['linode', 's3'],
  ['gs', 'gcs'],
  ['azureblob', 'azure'],
]);
const FORMS = `use SCHEME://BUCKET/PREFIX with one of ${[...KINDS.keys()].join(', ')}; or file:///DIRECTORY, or a directory`;

/** The schemes that kOps knows and we do not. */
const UNSUPPORTED = new Map([
  [
    'swift',
    {
      problem:
        'is in OpenStack Swift, which ignores conditions on writes and so cannot keep two leaders apart',
      hint: 'use an S3 service with conditional writes, such as Ceph, or a directory that every host shares; copy the backups there',
    },
  ],
  ['k8s', { problem: 'is in the Kubernetes API, which is not supported', hint: FORMS }],
  ['memfs', { problem: "is in kOps' in-memory store, which is not supported", hint: FORMS }],
]);

/** As in kOps, paths and prefixes are taken literally: nothing is percent-decoded. */
export function parseStoreUrl(text: string): StoreLocation {
  const url = text.trim();
  const refuse = (problem: string, hint = FORMS): never => {
    const shown = JSON.stringify(redactValue(url));
    throw invalid(`the backup store ${shown} ${problem}`, hint);
  };
  if (/\p{Cc}/u.test(url)) return refuse('holds a control character');
  const [, typedScheme, rest = ''] = /^([a-z][a-z\d+.-]*):\/\/(.*)$/i.exec(url) ?? [];
  const scheme = typedScheme?.toLowerCase();
  if (scheme === undefined) {
    if (['file', ...KINDS.keys()].some((known) => url.toLowerCase().startsWith(`${known}:`)))
      return refuse('lacks the // after its scheme');
    return url ? { kind: 'file', root: url } : refuse('is empty');
  }
  // The status shows the store's URL.
  if (scheme === 'file' && !rest.startsWith('/') && redact(url) !== url)
    return refuse('holds a user name or a password');
  if (scheme === 'file') return rest ? { kind: 'file', root: rest } : refuse('names no directory');
  const unsupported = UNSUPPORTED.get(scheme);
  if (unsupported) return refuse(unsupported.problem, unsupported.hint);
  const kind = KINDS.get(scheme);
  if (!kind) return refuse(`has the unknown scheme ${scheme}://`);

  const [bucket = '', ...segments] = rest.split('/');
  if (!/^[a-z\d][\w.-]{1,254}$/i.test(bucket)) return refuse('has no valid bucket name');
  if (bucket.endsWith('--x-s3')) {
    return refuse('is a directory bucket, which lists keys in no order', 'use a general purpose bucket');
  }
  const prefix = segments.filter(Boolean).join('/');
  if (prefix && !isKey(prefix)) return refuse('has a prefix that is too long or has a "." or ".." part');
  return { kind, scheme, bucket, prefix: prefix && `${prefix}/` };
}
