import { hostAndPort, safeName } from '../options/address-kinds.js';
import { commaList, defaulted, optional, repeated, toggle, type ValuesOf } from '../options/option.js';
import { filePath, oneOf, plainText } from '../options/value-kinds.js';

/** Every command takes these. On a member's host the daemon's own settings stand in for them. */
export const GLOBAL_OPTIONS = {
  'backup-store': optional(plainText('URL'), 'The store; works while the cluster is down.'),
  'backup-key': repeated(filePath('FILE'), 'Works through the store, with this key.'),
  'backup-recipient': repeated(plainText('age1...'), 'Another reader of what is uploaded.'),
  'mirror-store': optional(plainText('URL'), 'Works through the store, with this mirror.'),
  'mirror-env-file': optional(filePath('FILE'), 'KEY=VALUE lines for the mirror.'),
  endpoint: commaList(hostAndPort, undefined, 'Any daemon, or several to try. The port defaults to 8000.'),
  'pki-dir': optional(filePath('DIR'), 'Holds the CAs.'),
  cert: optional(filePath('FILE'), 'A client certificate, in place of --pki-dir.'),
  key: optional(filePath('FILE'), "That certificate's key."),
  cacert: optional(filePath('FILE'), "The daemons' CA."),
  insecure: toggle('The daemon runs with --insecure.'),
  'cluster-name': optional(safeName, 'Picks among the clusters on this host.'),
  'runtime-dir': optional(filePath('DIR'), "The daemon's --runtime-dir, if it has one."),
  'env-file': optional(filePath('FILE'), "KEY=VALUE lines, such as the store's keys."),
  output: defaulted(oneOf('text', 'json'), 'text', 'How to print the result.'),
};

export type GlobalOptions = ValuesOf<typeof GLOBAL_OPTIONS>;

export const SHORT_FLAGS: Record<string, string> = {
  o: 'output',
  y: 'yes',
  w: 'watch',
  h: 'help',
  n: 'namespace',
  A: 'all-namespaces',
  l: 'selector',
};
