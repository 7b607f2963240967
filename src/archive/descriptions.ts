import * as z from 'zod';
import { authStateSchema } from '../cluster/auth-state.js';
import { lineageSchema } from '../cluster/lineage.js';
import { clusterSpecSchema, type ClusterSpec } from '../cluster/spec.js';
import { bigintText, parseJson, parseVersioned, toJson } from '../runtime/json.js';
import type { BackupKey } from './encryption/keys.js';
import { signatureOf } from './encryption/signature.js';

const FORMAT = 1;
/** Of an encrypted backup's sidecar, so that a release without encryption calls it newer and not damaged. */
const SIGNED_FORMAT = 2;

export const backupReasonSchema = z.discriminatedUnion('kind', [
  /** `restored` is the snapshot that a restore made of its source, for every member to stage. */
  z.object({ kind: z.enum(['periodic', 'requested', 'uploaded', 'restored']) }),
  /** Taken before a risky step, such as `upgrade` or `restore`. */
  z.object({ kind: z.literal('safety'), step: z.string() }),
]);
export type BackupReason = z.infer<typeof backupReasonSchema>;

/** It holds the very data that the operator wanted to be rid of, so `latest` never picks it. */
export const BEFORE_RESTORE = { kind: 'safety', step: 'restore' } as const satisfies BackupReason;

export function describeReason(reason: BackupReason): string {
  return reason.kind === 'safety' ? `before ${reason.step}` : reason.kind;
}

const sidecarSchema = z.object({
  takenMs: z.number(),
  reason: backupReasonSchema,
  etcdVersion: z.string(),
  /** Absent from an uploaded backup, and from one taken before the cluster had a record. */
  lineage: lineageSchema.optional(),
  /** Read just before the snapshot began, so the snapshot holds this revision and perhaps a few more. */
  revision: bigintText,
  /** At `revision`. Absent from an uploaded backup. */
  keyCount: z.int().optional(),
  /** The snapshot's own. Absent from older backups, and if it changed while the snapshot was taken. */
  auth: authStateSchema.optional(),
  /** The member that it was taken from. */
  member: z.string().optional(),
  /** etcd's own hash of its keys at `revision`. It compares only with one at the same compaction. */
  hash: z.object({ value: z.int(), compactRevision: bigintText }).optional(),
  /** A digest of the last revisions up to `revision`, in a database that is too large for `hash`. */
  lastChanges: z.string().optional(),
  /** The database without its free pages, which later writes fill before the file grows. */
  dbInUseBytes: z.int().optional(),
  /** Of the stored object, which is compressed and may be encrypted. */
  sizeBytes: z.int(),
  sha256: z.string(),
  /** Of the snapshot inside. The checksum is the one in its trailer. */
  snapshotBytes: z.int(),
  snapshotSha256: z.string(),
  /** These three are only in an encrypted backup's. `readers` has a voucher for each recipient. */
  readers: z.array(z.string()).optional(),
  clusterName: z.string().optional(),
  spec: clusterSpecSchema.optional(),
});
/** What we know of a backup beyond kOps' meta, whose readers reject unknown fields. */
export type Sidecar = z.infer<typeof sidecarSchema>;

/** Older backups record only the size of the file. */
export function inUseBytesOf({ dbInUseBytes, snapshotBytes }: Sidecar): number {
  return dbInUseBytes ?? snapshotBytes;
}

const drillResultSchema = z.discriminatedUnion('passed', [
  z.object({ passed: z.literal(true), atMs: z.number(), revision: bigintText, keyCount: z.int() }),
  z.object({
    passed: z.literal(false),
    atMs: z.number(),
    error: z.string(),
    /** The stored bytes are at fault and not the snapshot, so another store's copy may be sound. */
    isCopyOnly: z.boolean().optional(),
    /** The snapshot is whole but its keys are wrong, which no drill can see. */
    isWrongData: z.boolean().optional(),
  }),
]);
export type DrillResult = z.infer<typeof drillResultSchema>;

export function encodeOwn(content: Sidecar | DrillResult | { unfinished: true }): string {
  return `${toJson({ format: FORMAT, ...content }, 2)}\n`;
}

/** Signs the content together with the name that it is stored under. With no key, it is `encodeOwn`. */
export function encodeSigned(content: object, objectKey: string, key: BackupKey | undefined): string {
  const fields = { format: 'readers' in content ? SIGNED_FORMAT : FORMAT, ...content };
  return `${toJson({ ...fields, signature: key && signatureOf(key, objectKey, fields) }, 2)}\n`;
}

export function parseSidecar(text: string, what: string): Sidecar {
  return parseVersioned(sidecarSchema, SIGNED_FORMAT, text, what);
}

export function parseDrillResult(text: string, what: string): DrillResult {
  return parseVersioned(drillResultSchema, FORMAT, text, what);
}

/** kOps' `_etcd_backup.meta`. */
export interface BackupMeta {
  etcdVersion: string;
  takenMs: number;
  spec: ClusterSpec | undefined;
}

export function encodeMeta({ etcdVersion, takenMs, spec }: BackupMeta): string {
  const clusterSpec = spec && { memberCount: spec.memberCount, etcdVersion: spec.etcdVersion };
  return toJson({ etcdVersion, timestamp: String(Math.floor(takenMs / 1000)), clusterSpec }, 2);
}

// Proto3 JSON: either spelling of a field, integers quoted or bare, and zero values left out.
const integer = z.coerce.number().int().optional();
const version = { etcdVersion: z.string().optional(), etcd_version: z.string().optional() };
const metaSpec = z.object({ ...version, memberCount: integer, member_count: integer }).optional();
const metaSchema = z.object({
  ...version,
  timestamp: integer,
  clusterSpec: metaSpec,
  cluster_spec: metaSpec,
});

export function parseMeta(text: string, what: string): BackupMeta {
  const meta = parseJson(metaSchema, text, what);
  const spec = meta.clusterSpec ?? meta.cluster_spec;
  return {
    etcdVersion: meta.etcdVersion ?? meta.etcd_version ?? '',
    takenMs: (meta.timestamp ?? 0) * 1000,
    spec: spec && {
      memberCount: spec.memberCount ?? spec.member_count ?? 0,
      etcdVersion: spec.etcdVersion ?? spec.etcd_version ?? '',
    },
  };
}
