import { DeleteObjectsCommand, ListObjectVersionsCommand } from '@aws-sdk/client-s3';
import { folderOf } from '../keys.js';
import type { DeleteCall } from '../object-store.js';
import type { S3Bucket } from './bucket.js';
import { isS3Error } from './errors.js';

const KEYS_PER_REQUEST = 1000;

/** With no id, it stands for the key as a whole. */
interface Version {
  key: string;
  id?: string | undefined;
  latest: boolean;
}

/** Deletes every version and delete marker of the keys, and returns the keys that keep some. */
export async function deleteAllVersions(
  bucket: S3Bucket,
  keys: string[],
  { signal, hideIfKept }: DeleteCall = {},
): Promise<{ key: string; reason: string }[]> {
  const folders = new Map<string, Set<string>>();
  for (const key of keys)
    folders.set(folderOf(key), (folders.get(folderOf(key)) ?? new Set<string>()).add(key));
  let versions: Version[] = [];
  try {
    for (const group of folders.values()) {
      for await (const version of versionsOf(bucket, group, signal)) versions.push(version);
    }
  } catch (error) {
    if (!isS3Error(error, 'AccessDenied', 'NotImplemented')) throw error;
    versions = keys.map((key) => ({ key, latest: true }));
  }

  const remove = (some: Version[]): Promise<Map<string, string>> => removeVersions(bucket, some, signal);
  // Deleting the newest version while an older one is locked would bring the older content back.
  const older = await remove(versions.filter(({ latest }) => !latest));
  const newest = await remove(versions.filter(({ key, latest }) => latest && !older.has(key)));
  const failures = [...older, ...newest].map(([key, reason]) => ({ key, reason }));
  if (hideIfKept) await remove(failures.map(({ key }) => ({ key, latest: true })));
  return failures;
}

/** One listing covers a folder's keys, and ends at the last of them. */
async function* versionsOf(
  bucket: S3Bucket,
  keys: Set<string>,
  signal?: AbortSignal,
): AsyncGenerator<Version> {
  const sorted = [...keys].sort();
  const [first = '', last = ''] = [sorted[0], sorted.at(-1)];
  let prefix = first;
  while (!last.startsWith(prefix)) prefix = Array.from(prefix).slice(0, -1).join('');
  const request = { verb: 'list the versions of', key: prefix, action: 's3:ListBucketVersions', signal };
  const input = { Bucket: bucket.name, Prefix: bucket.prefix + prefix };
  for (let markers = {}; ;) {
    const page = await bucket.send(request, new ListObjectVersionsCommand({ ...input, ...markers }));
    let passed = false;
    for (const { Key = '', VersionId, IsLatest } of [
      ...(page.Versions ?? []),
      ...(page.DeleteMarkers ?? []),
    ]) {
      const key = Key.slice(bucket.prefix.length);
      if (keys.has(key)) yield { key, id: VersionId, latest: IsLatest ?? true };
      passed ||= key > last;
    }
    if (passed || !page.IsTruncated || !page.NextKeyMarker) return;
    markers = { KeyMarker: page.NextKeyMarker, VersionIdMarker: page.NextVersionIdMarker };
  }
}

/** Returns the reason for each key that failed. */
async function removeVersions(
  bucket: S3Bucket,
  versions: Version[],
  signal?: AbortSignal,
): Promise<Map<string, string>> {
  const failures = new Map<string, string>();
  const action = versions.some(({ id }) => id) ? 's3:DeleteObjectVersion' : 's3:DeleteObject';
  for (let start = 0; start < versions.length; start += KEYS_PER_REQUEST) {
    const batch = versions.slice(start, start + KEYS_PER_REQUEST);
    const Objects = batch.map(({ key, id }) => ({ Key: bucket.prefix + key, VersionId: id }));
    const request = {
      verb: 'delete',
      key: batch[0]?.key ?? '',
      action,
      signal,
      sizeBytes: batch.length * 4096,
    };
    const answer = await bucket.send(
      request,
      new DeleteObjectsCommand({ Bucket: bucket.name, Delete: { Objects } }),
    );
    for (const { Key = '', Code, Message } of answer.Errors ?? []) {
      if (Code === 'NoSuchKey' || Code === 'NoSuchVersion') continue;
      const advice = Code === 'AccessDenied' ? `; it is locked, or the IAM policy lacks ${action}` : '';
      failures.set(Key.slice(bucket.prefix.length), `${Message} (${Code})${advice}`);
    }
    for (const { Key = '', DeleteMarker } of answer.Deleted ?? []) {
      if (!DeleteMarker || action !== 's3:DeleteObject') continue;
      const reason = 'it is hidden, but removing its versions needs s3:ListBucketVersions';
      failures.set(Key.slice(bucket.prefix.length), reason);
    }
  }
  return failures;
}
