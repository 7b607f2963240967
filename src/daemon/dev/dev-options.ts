import { MAX_MEMBERS } from '../../cluster/spec.js';
import { describeOptions } from '../../options/help.js';
import { defaulted, optional, type ValuesOf } from '../../options/option.js';
import { filePath, typedVersion, wholeNumber } from '../../options/value-kinds.js';

export const DEV_OPTIONS = {
  members: optional(wholeNumber(1, MAX_MEMBERS), 'How many members a new cluster has. Default: 3.'),
  dir: defaulted(filePath('DIR'), '.dev', 'Holds the data, the certificates, the backups and the logs.'),
  'etcd-version': optional(typedVersion, "A new cluster's etcd. Default: the newest that is installed."),
  'etcd-bin-dir': optional(
    filePath('DIR'),
    'Holds etcd-v<version>/etcd. Default: ~/.cache/etcd-manager/etcd, then PATH.',
  ),
  'base-port': optional(
    wholeNumber(1024, 65_000, 'PORT'),
    'The first port; each member takes ten. Default: 23790, or the next that are free.',
  ),
  config: optional(filePath('FILE'), 'More options for every daemon, in YAML.'),
};

export type DevOptions = ValuesOf<typeof DEV_OPTIONS>;

export function devHelp(): string {
  return `Usage: etcd-manager dev [options]

Runs a cluster of real daemons and real etcd, with TLS, on 127.0.0.1. Ctrl-C
stops it all, and the next run carries on with the same data. A member's
host is down for as long as a file such as DIR/etcd-b.down exists.

${describeOptions({ Options: DEV_OPTIONS })}

Example:
  etcd-manager dev --members 5 --dir /tmp/five
`;
}
