import { hasCode, messageOf } from '../runtime/errors.js';
import { toJson } from '../runtime/json.js';
import type { Identity } from './access.js';

/** The fields of requests that the log shows. Any other may hold a secret, as an import's `key` does. */
const SHOWN = new Set(
  `name names target from to prefix prefixes isPrefix since toRevision toTime lost urls replace freeze etcdVersion
   memberCount paused compact finish force dryRun until keys onlyMissing resource namespace selector etcdPrefix
   encryptionKeys`.split(/\s+/),
);
const LONGEST_DETAILS = 1000;

/** `audit: "alice" from 10.0.0.7 calls GetKey {"target":"latest","key":"/registry/secrets/a/b"}`. */
export function callLine({ name, via }: Identity, path: string, request: unknown): string {
  // A key in bytes is the name of one of etcd's.
  const fields = Object.entries(request ?? {})
    .filter(([field, value]) => SHOWN.has(field) || (field === 'key' && Buffer.isBuffer(value)))
    .map(([field, value]) => [field, textOf(value)] as const)
    .filter(([field, value]) => field === 'paused' || (value && String(value) !== ''));
  const details = fields.length > 0 ? ` ${toJson(Object.fromEntries(fields)).slice(0, LONGEST_DETAILS)}` : '';
  return `audit: ${JSON.stringify(name)} from ${via} calls ${methodOf(path)}${details}`;
}

export function refusalLine({ name, via }: Identity, path: string, error: unknown): string {
  // A download that its caller broke off has sent data, and must not pass for a refusal.
  const verb = hasCode(error, 'usage', 'conflict', 'refused', 'denied') ? 'is refused' : 'fails in';
  return `audit: ${JSON.stringify(name)} from ${via} ${verb} ${methodOf(path)}: ${messageOf(error)}`;
}

function methodOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

function textOf(value: unknown): string | number | bigint | boolean | unknown[] {
  if (Array.isArray(value)) return value.map(textOf);
  return Buffer.isBuffer(value) ? value.toString() : (value as string);
}
