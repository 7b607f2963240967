import { XMLParser } from 'fast-xml-parser';
import * as z from 'zod';
import { oneLine, type Reply } from '../../runtime/rest/exchange.js';
import { ManagerError } from '../../runtime/errors.js';
import { changedByAnother } from '../object-store.js';
import type { Purpose } from '../rest/requests.js';
import type { Page } from '../rest/store.js';

const parser = new XMLParser({
  parseTagValue: false,
  trimValues: false,
  isArray: (name) => name === 'Blob' || name === 'BlobPrefix',
});

const blobsSchema = z.object({
  Blob: z
    .array(
      z.object({
        Name: z.string(),
        Properties: z.object({ 'Content-Length': z.string(), 'Last-Modified': z.string() }),
      }),
    )
    .default([]),
  BlobPrefix: z.array(z.object({ Name: z.string() })).default([]),
});
const noBlobsSchema = z
  .string()
  .regex(/^\s*$/)
  .transform(() => blobsSchema.parse({}));
/** `NextMarker` comes last and is always there, so a listing that was cut short lacks it. */
const listingSchema = z.object({
  EnumerationResults: z.object({ Blobs: blobsSchema.or(noBlobsSchema), NextMarker: z.string() }),
});

export function pageOf({ text }: Reply, root: string): Page {
  const listing = listingSchema.safeParse(parser.parse(text)).data?.EnumerationResults;
  if (!listing) throw new Error('the listing is incomplete');
  return {
    objects: listing.Blobs.Blob.map(({ Name, Properties }) => ({
      key: Name.slice(root.length),
      sizeBytes: Number(Properties['Content-Length']),
      modifiedMs: Date.parse(Properties['Last-Modified']),
    })),
    folders: listing.Blobs.BlobPrefix.map(({ Name }) => Name.slice(root.length)),
    token: listing.NextMarker || undefined,
  };
}

export function failure({ status, headers, text }: Reply, { verb }: Purpose, location: string): ManagerError {
  const code = oneLine(String(headers['x-ms-error-code'] ?? `HTTP status ${status}`));
  // The lines after the first differ with each request.
  const words = oneLine(/<Message>([^<\n]*)/.exec(text)?.[1] ?? 'it was refused');
  const fail = (kind: 'denied' | 'refused' | 'unavailable', hint?: string): ManagerError =>
    new ManagerError(kind, `cannot ${verb} ${location}: ${words} (${code})`, { hint });

  if (code === 'ConditionNotMet' || code === 'BlobAlreadyExists') return changedByAnother(location);
  if (code === 'BlobNotFound')
    return verb === 'write'
      ? changedByAnother(location)
      : new ManagerError('not-found', `${location} does not exist`);
  if (code === 'ContainerNotFound') {
    return fail(
      'unavailable',
      'create the container; the URL begins with it if AZURE_STORAGE_ACCOUNT is set, and with the account if not',
    );
  }
  if (code === 'AuthorizationPermissionMismatch')
    return fail('denied', 'it needs the role Storage Blob Data Contributor on the container');
  if (status === 401 || status === 403)
    return fail('denied', "check the Azure credentials, this host's clock and the account's network rules");
  // A lease, a legal hold or an immutability policy.
  return fail(verb === 'delete' && (status === 409 || status === 412) ? 'refused' : 'unavailable');
}
