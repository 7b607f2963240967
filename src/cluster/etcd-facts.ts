import * as z from 'zod';
import { bigintText } from '../runtime/json.js';

/** An entry in etcd's own member list. The name is empty until the member has first started. */
export const etcdMemberSchema = z.object({
  id: bigintText,
  name: z.string(),
  peerUrls: z.array(z.string()),
  isLearner: z.boolean(),
});
export type EtcdMember = z.infer<typeof etcdMemberSchema>;

export const etcdAlarmSchema = z.object({ memberId: bigintText, type: z.enum(['NOSPACE', 'CORRUPT']) });
export type EtcdAlarm = z.infer<typeof etcdAlarmSchema>;

/** What one etcd says of itself. It answers without quorum too, so this is no proof of health. */
export const etcdStatusSchema = z.object({
  clusterId: bigintText,
  memberId: bigintText,
  /** The binary's own version, which may differ from its folder's. */
  version: z.string(),
  /** 0 while there is no etcd leader. */
  leaderId: bigintText,
  isLearner: z.boolean(),
  revision: bigintText,
  raftIndex: bigintText,
  /** 3.3 does not report this, and gives `raftIndex` in its place. */
  appliedIndex: bigintText,
  dbSizeBytes: z.number(),
  /** 3.3 does not report this, and gives `dbSizeBytes` in its place. */
  dbInUseBytes: z.number(),
  /** The alarms that stand in the cluster. 3.3 does not report them here, so a probe asks it apart. */
  alarms: z.array(etcdAlarmSchema.extend({ type: etcdAlarmSchema.shape.type.catch('CORRUPT') })),
});
export type EtcdStatus = z.infer<typeof etcdStatusSchema>;

/** The supervised process. `failing` is the pause between starts of an etcd that keeps exiting. */
export const processStateSchema = z.object({
  phase: z.enum(['stopped', 'running', 'failing']).catch('running'),
  pid: z.int().optional(),
  /** Exits in a row that came soon after the start. */
  failures: z.int(),
  /** Why it last exited or could not start, from its own log. Cleared once it has stayed up. */
  lastError: z.string().optional(),
  /** It exited because the cluster removed it, and is not started again. */
  removed: z.boolean(),
  /** It runs with other settings than it would be started with now. */
  settingsStale: z.boolean(),
});
export type ProcessState = z.infer<typeof processStateSchema>;
