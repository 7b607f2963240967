import wrapAnsi from 'wrap-ansi';
import type { OptionTable } from './option.js';

const INDENT = ' '.repeat(6);

export function describeOptions(groups: Record<string, OptionTable>): string {
  const sections = Object.entries(groups).map(([heading, table]) => {
    const rows = Object.entries(table).map(([name, { placeholder, help, defaultText, variable }]) => {
      const fallback = variable ? `$${variable}, or ${defaultText}` : defaultText;
      const text = wrapAnsi(fallback ? `${help} Default: ${fallback}.` : help, 80 - INDENT.length);
      return `  --${name}${placeholder ? ` ${placeholder}` : ''}\n${text.replace(/^/gm, INDENT)}`;
    });
    return `${heading}:\n${rows.join('\n')}`;
  });
  return sections.join('\n\n');
}

export function daemonHelp(groups: Record<string, OptionTable>): string {
  return `Usage: etcd-manager [options]
       etcd-manager dev [options]    a cluster on this machine; see dev --help
       etcd-manager --version

Runs this host's member of an etcd cluster, and keeps the cluster healthy.

${describeOptions(groups)}

One dash works as well as two. Go's logging flags (--v and the like) are
accepted and change nothing. ETCD_* variables are passed on to etcd.
SIGTERM stops etcd and the daemon. SIGUSR2 leaves etcd for the next daemon.

Example:
  etcd-manager --cluster-name etcd --name etcd-a --address 10.0.0.1 \\
    --peers etcd-a=10.0.0.1,etcd-b=10.0.0.2,etcd-c=10.0.0.3 \\
    --data-dir /var/lib/etcd-manager --pki-dir /etc/etcd-manager/pki \\
    --backup-store s3://bucket/main
`;
}
