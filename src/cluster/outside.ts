import * as z from 'zod';

/** Another manager's daemons are present. Their rule says who leads, and ours neither elect nor change anything. */
export interface OutsideLeadership {
  leader: string;
  /** The daemon of ours that takes backups meanwhile, if any can. */
  backupDaemon: string;
  reason: string;
  advice: string[];
}

/** The last time that another manager gave up a host. Whatever was recorded or asked before may be outdated. */
export const handoverSchema = z.object({
  atMs: z.number(),
  /** Its hosts that are not waited for. */
  gone: z.array(z.string()),
});
export type Handover = z.infer<typeof handoverSchema>;

/** What a daemon knows of other managers. In a cluster that never met one, both answers are undefined. */
export interface Outside {
  hold(): OutsideLeadership | undefined;
  handover(): Handover | undefined;
}
