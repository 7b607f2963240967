import { mkdir, readdir, readFile, stat } from 'node:fs/promises';
import path from 'node:path';
import * as z from 'zod';
import { writeDurably } from '../runtime/durable-file.js';
import { hasCode, invalid, refused } from '../runtime/errors.js';
import { parseVersioned, toJson } from '../runtime/json.js';

const FORMAT = 1;
const ROOT_RUNTIME_DIR = '/run/etcd-manager';

/** Only what is named here is written, so a secret in the daemon's options cannot reach the file. */
const announcementSchema = z.object({
  clusterName: z.string(),
  /** `host:port` of the daemon's gRPC server. */
  endpoint: z.string(),
  pkiDir: z.string(),
  /** The SHA-256 fingerprints of the CAs that it trusts callers by. Absent with `--insecure`. */
  authorities: z.array(z.string()).optional(),
  insecure: z.boolean(),
  backupStore: z.string(),
  backupKeyFiles: z.array(z.string()).optional(),
  backupRecipients: z.array(z.string()).optional(),
  mirrorStore: z.string().optional(),
  mirrorEnvFile: z.string().optional(),
  s3KmsKeyId: z.string().optional(),
  // The rest is for checks of the host.
  name: z.string().optional(),
  dataDir: z.string().optional(),
  etcdInsecure: z.boolean().optional(),
  etcdBinDir: z.string().optional(),
  volumeProvider: z.string().optional(),
  volumeTags: z.array(z.string()).optional(),
  volumeNameTag: z.string().optional(),
  mountRoot: z.string().optional(),
  containerized: z.boolean().optional(),
  dnsSuffix: z.string().optional(),
  hostsFile: z.string().optional(),
  route53ZoneId: z.string().optional(),
  watchCerts: z.array(z.string()).optional(),
  envFiles: z.array(z.string()).optional(),
});

/** How `etcd-manager-ctl` reaches a daemon on its own host. */
export type Announcement = z.infer<typeof announcementSchema>;

export function defaultRuntimeDir(env: NodeJS.ProcessEnv, uid = process.getuid?.()): string {
  if (uid === 0) return ROOT_RUNTIME_DIR;
  return env.XDG_RUNTIME_DIR ? path.join(env.XDG_RUNTIME_DIR, 'etcd-manager') : `/tmp/etcd-manager-${uid}`;
}

/** Where daemons may have announced themselves: a service has no XDG_RUNTIME_DIR, and may run as root. */
export function usualRuntimeDirs(env: NodeJS.ProcessEnv): string[] {
  return [...new Set([defaultRuntimeDir(env), defaultRuntimeDir({}), ROOT_RUNTIME_DIR])];
}

/** The file outlives the daemon, so that the ctl still finds the store when the daemon is down. */
export async function announce(runtimeDir: string, announcement: Announcement): Promise<void> {
  await mkdir(runtimeDir, { recursive: true, mode: 0o700 });
  await checkTrusted(runtimeDir);
  const content = toJson({ format: FORMAT, ...announcementSchema.parse(announcement) }, 2);
  await writeDurably(path.join(runtimeDir, `${announcement.clusterName}.json`), `${content}\n`);
}

/** Every cluster on this host. Where two directories have one, the first wins. */
export async function readAnnouncements(runtimeDirs: string[]): Promise<Announcement[]> {
  const found = new Map<string, Announcement>();
  for (const directory of runtimeDirs.toReversed()) {
    for (const entry of await listAnnouncements(directory)) {
      const file = path.join(directory, entry);
      found.set(entry, parseVersioned(announcementSchema, FORMAT, await readFile(file, 'utf8'), file));
    }
  }
  return [...found.values()];
}

/** The named cluster's daemon; with no name, that of `etcd` or the only one. Undefined if there is none. */
export function chooseAnnouncement(
  announcements: Announcement[],
  clusterName: string | undefined,
): Announcement | undefined {
  const names = announcements.map((each) => each.clusterName).sort();
  const wanted = clusterName ?? (names.length === 1 ? names[0] : 'etcd');
  const chosen = announcements.find((each) => each.clusterName === wanted);
  if (chosen) return chosen;
  if (clusterName === undefined && names.length === 0) return undefined;
  const problem = clusterName
    ? `no daemon of the cluster ${clusterName} is on this host`
    : 'several clusters are on this host';
  throw invalid(
    problem,
    names.length > 0
      ? `give --cluster-name with one of ${names.join(', ')}`
      : 'give --endpoint or --backup-store',
  );
}

async function listAnnouncements(directory: string): Promise<string[]> {
  try {
    const entries = await readdir(directory);
    await checkTrusted(directory);
    return entries.filter((entry) => entry.endsWith('.json'));
  } catch (error) {
    // Root's daemons are not for other users to find.
    if (hasCode(error, 'ENOENT', 'EACCES')) return [];
    throw error;
  }
}

/** Whoever can write here chooses the store and the daemon that an operator's commands go to. */
async function checkTrusted(directory: string): Promise<void> {
  const { uid, mode } = await stat(directory);
  if ((uid === 0 || uid === process.getuid?.()) && (mode & 0o002) === 0) return;
  throw refused(
    `other users can write to the runtime directory ${directory}`,
    'give --runtime-dir a directory that only you can write to',
  );
}
