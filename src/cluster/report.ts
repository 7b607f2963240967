import * as z from 'zod';
import { backupFactsSchema } from './backup-facts.js';
import { certificateExpirySchema } from './certificate-expiry.js';
import { etcdMemberSchema, etcdStatusSchema, processStateSchema } from './etcd-facts.js';
import { importOfferSchema, sourceSightingSchema } from './operations/import/state.js';
import { journalFactsSchema } from './journal-facts.js';
import { memberUrlsSchema } from './membership.js';
import { mirrorFactsSchema } from './mirror-facts.js';
import { handoverSchema } from './outside.js';
import { positionSchema } from './record.js';
import { upkeepFactFields } from './upkeep-facts.js';

// Safety rule 13: a newer daemon's report may hold values that this release does not know. Each such part falls back
// on what promises least, so that the rest, and above all whether the member serves, is still heard.

const diskSchema = z
  .discriminatedUnion('holds', [
    z.object({
      holds: z.literal('nothing'),
      diskId: z.string(),
      /** It never held a member: no data was set aside on it either. */
      pristine: z.boolean(),
    }),
    z.object({
      holds: z.literal('member'),
      diskId: z.string(),
      token: z.string(),
      etcdVersion: z.string(),
      quarantined: z.boolean(),
      /** The data was written on another volume. It may have forgotten votes and writes, so etcd is not started. */
      cloned: z.boolean(),
      /** What proves that its files are damaged. etcd is not started on them. */
      damage: z.string().optional(),
      /** Only its log is damaged, so `recover` can use the database. */
      isDatabaseSound: z.boolean().optional(),
    }),
    z.object({ holds: z.literal('unknown'), reason: z.string() }),
  ])
  .catch({
    holds: 'unknown',
    reason: 'its daemon reports a state of its disk that this release does not know',
  });
export type Disk = z.infer<typeof diskSchema>;

const probeSchema = z.object({
  /** Absent if etcd did not answer. */
  status: etcdStatusSchema.optional(),
  /** A linearizable read worked, so it is part of a quorum and `members` is current. */
  serving: z.boolean(),
  /** Learners do not give the list. */
  members: z.array(etcdMemberSchema).optional(),
  /** Such as `3.5.0`. Asked for only during an upgrade, since it takes a connection of its own. */
  versions: z
    .object({ cluster: z.string(), storage: z.string().optional(), downgrading: z.boolean().optional() })
    .optional(),
  error: z.string().optional(),
  /** etcd's auth is on and it does not take the daemon for its root user, so nothing is known of its quorum. */
  denied: z.boolean().optional(),
});
export type Probe = z.infer<typeof probeSchema>;

/** Long work that an order started. It is forgotten if the daemon restarts, and the leader orders it again. */
const jobSchema = z.object({
  id: z.string(),
  state: z.enum(['running', 'done', 'failed']).catch('running'),
  doneBytes: z.number(),
  totalBytes: z.number(),
  /** What it is doing now, or why it failed. */
  message: z.string(),
  hint: z.string().optional(),
  /** The kind of its error, such as `damaged`. */
  code: z.string().optional(),
  /** In the shape that the job's type gives. */
  result: z.unknown(),
  /** By its own host's clock. */
  endedMs: z.number().optional(),
});
export type Job = z.infer<typeof jobSchema>;

/** What a daemon knows of its host that takes no part in etcd's membership. */
const hostFactsSchema = z.object({
  endpoint: z.string(),
  zone: z.string().optional(),
  daemonVersion: z.string(),
  /** The etcd versions that it has binaries for. */
  etcdVersions: z.array(z.string()),
  certificates: z.array(certificateExpirySchema),
  warnings: z.array(z.string()),
  /** Members' data in the volume's trash, newest first. */
  setAside: z.array(z.object({ token: z.string(), atMs: z.number(), sizeBytes: z.number() })).optional(),
  /** The ids of its backup keys. It would write with the first. */
  backupKeys: z.array(z.string()).optional(),
  /** A hash of each `--backup-recipient`. */
  backupRecipients: z.array(z.string()).optional(),
  /** Why the keys that it was given cannot be read. It then has none. */
  backupKeyProblem: z.string().optional(),
  /** Only from a daemon with `--import-from`. */
  importOffer: importOfferSchema.optional(),
  formerSource: sourceSightingSchema.optional().catch(undefined),
  /** Only from the daemon that has the backup duty. */
  backups: backupFactsSchema.optional(),
  journal: journalFactsSchema.optional().catch(undefined),
  mirror: mirrorFactsSchema.optional().catch(undefined),
  handover: handoverSchema.optional(),
  ...upkeepFactFields,
});
export type HostFacts = z.infer<typeof hostFactsSchema>;

/** All that a daemon says about itself. */
export const reportSchema = z.object({
  name: z.string(),
  /** New with each start of the daemon. */
  incarnation: z.string(),
  /** Its protocol level. */
  level: z.int().optional(),
  wallMs: z.number(),
  urls: memberUrlsSchema,
  /** Its peer URLs are not those that etcd's member list last had. */
  moved: z.boolean().optional(),
  /** The peer URLs that its flags now ask for, while the others still call it on another port. */
  nextPeerUrls: z.array(z.string()).optional(),
  /** How long its daemon has seen its etcd serve nobody. */
  notServingForMs: z.number().optional(),
  disk: diskSchema,
  process: processStateSchema,
  probe: probeSchema,
  /** An order was being carried out, so the rest may be about to change. */
  busy: z.boolean(),
  jobs: z.array(jobSchema),
  /** Of the copy on its volume. */
  record: positionSchema.optional(),
  /** The later epoch that the store has shown it, and that no daemon has confirmed. */
  overtakenBy: z.int().optional(),
  host: hostFactsSchema,
});
export type Report = z.infer<typeof reportSchema>;

export function diskIdOf(disk: Disk): string | undefined {
  return disk.holds === 'unknown' ? undefined : disk.diskId;
}

export function tokenOf(disk: Disk): string | undefined {
  return disk.holds === 'member' ? disk.token : undefined;
}
