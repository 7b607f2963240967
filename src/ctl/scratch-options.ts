import { optional } from '../options/option.js';
import { filePath } from '../options/value-kinds.js';

/** For commands that open a backup in a scratch etcd. With either, that runs here and not on a daemon's host. */
export const SCRATCH_OPTIONS = {
  'etcd-bin-dir': optional(filePath('DIR'), 'Open backups on this host, with an etcd from this folder.'),
  'work-dir': optional(filePath('DIR'), 'Open backups on this host, in this folder.'),
};
