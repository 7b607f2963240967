import { cp, mkdir, mkdtemp, readdir, rm } from 'node:fs/promises';
import path from 'node:path';
import { stringify } from 'yaml';
import { createKeyFile } from '../../options/key-files.js';
import { readSettingsFile } from '../../options/settings-file.js';
import { issueClientCertificate } from '../../pki/client-certificate.js';
import { initAuthorities } from '../../pki/init.js';
import { moveDurably, writeDurably } from '../../runtime/durable-file.js';
import { hasCode, ManagerError, messageOf, refused } from '../../runtime/errors.js';
import type { NewHost } from './hosts.js';
import { API_SERVER_FILES, type NewCluster, ON_HOST, PORTS } from './new-cluster.js';

const YEAR_MS = 365 * 86_400_000;

export async function requireUnused(outDir: string): Promise<void> {
  const entries = await readdir(outDir).catch((cause: unknown) => {
    if (hasCode(cause, 'ENOENT')) return [];
    throw cannotWrite(outDir, cause);
  });
  if (entries.length === 0) return;
  throw refused(
    `${outDir} is not empty`,
    `nothing was changed. It may hold a cluster's only keys. If init has already run for these hosts, go on with step 3 of docs/guides/install.md. To correct a mistake before any host has its folder, rename ${outDir} and run init again. For another cluster, give another --out-dir`,
  );
}

/**
 * Writes each host's folder, and returns the backup key's id. The folders appear all at once, and only
 * if `commit` succeeds, so a failed run can simply be repeated.
 */
export async function writeHostFolders(cluster: NewCluster, commit: () => Promise<void>): Promise<string> {
  const outDir = path.resolve(cluster.outDir);
  let staging: string | undefined;
  try {
    await mkdir(path.dirname(outDir), { recursive: true });
    staging = await mkdtemp(`${outDir}.`);
    // No host's name begins with a dot.
    const shared = path.join(staging, '.shared');
    const keyId = await writeSharedFiles(shared, cluster);
    for (const host of cluster.hosts) {
      await cp(shared, path.join(staging, host.name), { recursive: true });
      await writeDurably(path.join(staging, host.name, 'main.yaml'), settingsOf(host, cluster));
    }
    await rm(shared, { recursive: true });
    await commit();
    await moveDurably(staging, outDir);
    return keyId;
  } catch (cause) {
    if (staging) await rm(staging, { recursive: true, force: true });
    throw cause instanceof ManagerError ? cause : cannotWrite(cluster.outDir, cause);
  }
}

async function writeSharedFiles(folder: string, { envFile }: NewCluster): Promise<string> {
  const at = (name: string): string => path.join(folder, name);
  await mkdir(path.dirname(at(API_SERVER_FILES.key)), { recursive: true, mode: 0o700 });
  await initAuthorities(at('pki'));
  const issued = await issueClientCertificate({
    pkiDir: at('pki'),
    role: 'etcd-client',
    commonName: 'kube-apiserver',
    validityMs: YEAR_MS,
  });
  for (const part of ['ca', 'cert', 'key'] as const)
    await writeDurably(at(API_SERVER_FILES[part]), issued[part]);
  await writeDurably(at('main.env'), `DAEMON_FLAGS=--config=${ON_HOST}/main.yaml\n`);
  if (envFile) await writeDurably(at('store.env'), await readSettingsFile('--env-file', envFile));
  return (await createKeyFile(at('backup.key'))).id;
}

function settingsOf(
  { name }: NewHost,
  { clusterName, hosts, dataDir, storeUrl, envFile }: NewCluster,
): string {
  const settings = {
    'cluster-name': clusterName,
    name,
    peers: hosts.map((host) => `${host.name}=${host.address}`),
    'data-dir': dataDir,
    'backup-store': storeUrl,
    ...(envFile && { 'env-file': `${ON_HOST}/store.env` }),
    'backup-key': [`${ON_HOST}/backup.key`],
    'pki-dir': `${ON_HOST}/pki`,
    'watch-cert': [`${ON_HOST}/${API_SERVER_FILES.cert}`],
    'client-urls': `https://__address__:${PORTS.client}`,
    'peer-urls': `https://__address__:${PORTS.peer}`,
    'grpc-port': PORTS.grpc,
    'quarantine-client-urls': `https://__address__:${PORTS.quarantine}`,
  };
  return `# The keys are the options of \`etcd-manager --help\`.\n${stringify(settings, { lineWidth: 0 })}`;
}

function cannotWrite(outDir: string, cause: unknown): ManagerError {
  return new ManagerError('failed', `cannot write ${outDir}: ${messageOf(cause)}`, {
    hint: 'give --out-dir a new directory, in a place that you may write to',
    cause,
  });
}
