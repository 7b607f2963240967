import { mkdirSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import type { ImageConfig } from '../../scripts/packaging/oci.js';

const ENTER = `
  root=$1; shift
  mount --rbind "$root" "$root"
  while [ "$1" != -- ]; do mount --rbind "$1" "$root$2"; shift 2; done
  shift
  exec chroot "$root" env -i "$@"`;

/**
 * The command line that runs a command in an unpacked image, as a runtime would for a pod with the
 * host's network and processes. `mounts` maps paths in the container to paths outside it.
 */
export function inImage(
  { root, config }: { root: string; config: ImageConfig },
  mounts: Record<string, string>,
  command: string[],
): [string, string[]] {
  const all = Object.entries({ '/proc': '/proc', '/dev': '/dev', '/sys': '/sys', ...mounts });
  for (const [inside, outside] of all) {
    const point = path.join(root, inside);
    const isFolder = statSync(outside).isDirectory();
    mkdirSync(isFolder ? point : path.dirname(point), { recursive: true });
    if (!isFolder) writeFileSync(point, '', { flag: 'a' });
  }
  const pairs = all.flatMap(([inside, outside]) => [outside, inside]);
  return ['unshare', ['--mount', 'sh', '-ec', ENTER, 'sh', root, ...pairs, '--', ...config.Env, ...command]];
}

/** Each way in which some version of kOps launches the pod, given the daemon's flags. */
export function kopsLaunchCommands(flags: string[]): Record<string, string[]> {
  const throughShell = (program: string): string[] => [
    '/bin/sh',
    '-c',
    `mkfifo /tmp/pipe; (tee -a /var/log/etcd.log < /tmp/pipe & ) ; exec ${program} ${flags.join(' ')} > /tmp/pipe 2>&1`,
  ];
  return {
    '/etcd-manager': throughShell('/etcd-manager'),
    '/ko-app/etcd-manager': throughShell('/ko-app/etcd-manager'),
    '/go-runner': [
      '/go-runner',
      '--log-file=/var/log/etcd.log',
      '--also-stdout',
      '/ko-app/etcd-manager',
      ...flags,
    ],
  };
}
