import { mkdir, readdir } from 'node:fs/promises';
import path from 'node:path';
import * as z from 'zod';
import { bareVersion, type ClusterSpec } from '../../cluster/spec.js';
import { createKeyFile } from '../../options/key-files.js';
import { issueClientCertificate } from '../../pki/client-certificate.js';
import { initAuthorities } from '../../pki/init.js';
import { readIfPresent, writeDurably } from '../../runtime/durable-file.js';
import { invalid, refused } from '../../runtime/errors.js';
import { parseVersioned, toJson } from '../../runtime/json.js';
import { readSpec, writeSpec } from '../../store/control-files.js';
import type { ObjectStore } from '../../store/object-store.js';
import { openStore } from '../../store/open.js';
import { etcdsIn } from './daemons.js';
import type { DevOptions } from './dev-options.js';
import { findEtcd, type InstalledEtcd } from './find-etcd.js';
import { type DevCluster, firstTaken, HOST, membersOf, pathsOf, portsOf } from './layout.js';

const SAVED_FILE = 'dev.json';
const FORMAT = 1;
const savedSchema = z.object({ members: z.int(), basePort: z.int() });

const DEFAULT_MEMBERS = 3;
const BASE_PORTS = Array.from({ length: 20 }, (_none, index) => 23_790 + index * 100);
const CLIENT_VALIDITY_MS = 365 * 86_400_000;

/** Checks everything, and then makes what the directory lacks: CAs, a backup key, a store with a spec, and a client's certificate. */
export async function prepare(
  options: DevOptions,
  env: NodeJS.ProcessEnv,
): Promise<{ cluster: DevCluster; etcd: InstalledEtcd }> {
  const savedFile = path.join(options.dir, SAVED_FILE);
  const text = await readIfPresent(savedFile);
  const saved = text && parseVersioned(savedSchema, FORMAT, text.toString(), savedFile);
  const paths = pathsOf(options);
  const open = (): Promise<ObjectStore> => openStore(paths.store, { env, create: true });
  const spec = saved && (await readSpec(await open()));
  const cluster = saved ? await resume({ ...saved, dir: options.dir }, spec, options) : await plan(options);
  const etcd = await findEtcd(
    { binDir: options['etcd-bin-dir'], version: spec?.etcdVersion ?? options['etcd-version'] },
    env,
  );

  if (!saved) {
    await mkdir(cluster.dir, { recursive: true, mode: 0o700 });
    await writeDurably(
      savedFile,
      toJson({ format: FORMAT, members: cluster.members, basePort: cluster.basePort }),
    );
  }
  if (!spec) await writeSpec(await open(), { memberCount: cluster.members, etcdVersion: etcd.version });
  for (const { dir } of membersOf(cluster)) await mkdir(dir, { recursive: true, mode: 0o700 });
  await initAuthorities(paths.pki);
  if (!(await readIfPresent(paths.backupKey))) await createKeyFile(paths.backupKey);
  const client = await issueClientCertificate({
    pkiDir: paths.pki,
    role: 'etcd-client',
    commonName: 'dev',
    validityMs: CLIENT_VALIDITY_MS,
  });
  await writeDurably(paths.key, client.key);
  await writeDurably(paths.cert, client.cert);
  return { cluster, etcd };
}

async function plan({
  dir,
  members = DEFAULT_MEMBERS,
  'base-port': wanted,
}: DevOptions): Promise<DevCluster> {
  if ((await readdir(dir).catch(() => [])).length > 0) {
    throw invalid(
      `${dir} holds files that etcd-manager dev did not make`,
      'give --dir a new or empty directory',
    );
  }
  let taken: number | undefined;
  for (const basePort of wanted ? [wanted] : BASE_PORTS) {
    taken = await firstTaken(portsOf({ dir, members, basePort }));
    if (!taken) return { dir, members, basePort };
  }
  throw refused(`${HOST}:${taken} is in use`, 'give another --base-port');
}

async function resume(
  cluster: DevCluster,
  spec: ClusterSpec | undefined,
  options: DevOptions,
): Promise<DevCluster> {
  const version = options['etcd-version'];
  for (const [flag, wanted, actual] of [
    ['--members', options.members, cluster.members],
    ['--base-port', options['base-port'], cluster.basePort],
    ['--etcd-version', spec && version && bareVersion(version), spec && bareVersion(spec.etcdVersion)],
  ] as const) {
    if (wanted === undefined || wanted === actual) continue;
    throw invalid(
      `the cluster in ${cluster.dir} has ${flag} ${actual}, not ${wanted}`,
      `leave ${flag} out to carry on with it, or give another --dir for a new cluster`,
    );
  }
  for (const { dir, ports } of membersOf(cluster)) {
    // An etcd that outlived the last run holds its own ports, and its daemon adopts it.
    const adoptable = await etcdsIn(dir);
    const taken = await firstTaken(adoptable.length > 0 ? [ports.grpc, ports.metrics] : Object.values(ports));
    if (!taken) continue;
    throw refused(
      `the cluster in ${cluster.dir} needs ${HOST}:${taken}, which is in use`,
      'it may be running already. Otherwise free the port, or give another --dir for a new cluster',
    );
  }
  return cluster;
}
