import { existsSync } from 'node:fs';
import path from 'node:path';
import { listOf } from '../../cluster/phrases.js';
import { type ClusterSpec, specProblem } from '../../cluster/spec.js';
import type { Announcement } from '../../options/host-registry.js';
import { readKeyring } from '../../options/key-files.js';
import { openMirror, requireSeparateMirror } from '../../options/other-store.js';
import { Binaries } from '../../etcd/binaries.js';
import { Layout } from '../../member/layout.js';
import { decodeState } from '../../member/state-file.js';
import { CLIENTS_CA, MANAGER_CA, PEERS_CA } from '../../pki/authority.js';
import { authorityExpiry, readWatched, watchedExpiry } from '../../pki/expiry.js';
import { listCertificates } from '../../pki/inventory.js';
import { loadWorkingAuthority, tryOnHost } from '../../pki/trial.js';
import { readIfPresent } from '../../runtime/durable-file.js';
import { hintOf, ManagerError, messageOf } from '../../runtime/errors.js';
import { readSpec } from '../../store/control-files.js';
import { type ObjectStore, PROBE } from '../../store/object-store.js';
import type { Context } from '../context.js';
import type { ArchiveSettings } from '../open-archive.js';
import type { CheckResult } from './findings.js';

const CONFIGURE = 'run etcd-manager-ctl configure-cluster --member-count N --etcd-version VERSION';

export async function checkCertificates(
  pkiDir: string,
  host: Announcement | undefined,
  baseDir: string | undefined,
): Promise<CheckResult> {
  const nowMs = Date.now();
  const names = [
    ...(host?.insecure ? [] : ([MANAGER_CA] as const)),
    ...(host?.etcdInsecure ? [] : ([PEERS_CA, CLIENTS_CA] as const)),
  ];
  if (names.length === 0) return { detail: 'none is used, since TLS is off' };
  const authorities = await Promise.all(names.map((name) => loadWorkingAuthority(pkiDir, name, nowMs)));
  if (host) {
    const [manager, peers, clients] = host.insecure ? [undefined, ...authorities] : authorities;
    const identity = { name: host.name, address: host.endpoint.replace(/:\d+$/, '') };
    await tryOnHost({ manager, peers, clients }, identity, { peerUrls: [], clientUrls: [] }, nowMs);
  }

  const faulty = (await listCertificates(baseDir ? await etcdPkiDirs(baseDir) : [])).find(
    ({ problem, usages }) => problem && !usages.includes('ca'),
  );
  if (faulty) {
    throw new ManagerError('failed', `${faulty.path} ${faulty.problem}`, {
      hint: 'the daemon renews it; its log says why it has not',
    });
  }
  const watched = await Promise.all((host?.watchCerts ?? []).map(readWatched));
  const expiries = [
    ...authorities.map((authority) => authorityExpiry(authority, nowMs)),
    ...watched.map((each) => watchedExpiry(each, nowMs)),
  ];
  const warnings = expiries.flatMap(({ warning }) => warning ?? []);
  if (warnings.length > 0)
    return { detail: warnings.join('; '), fix: 'replace them, as docs/reference/certificates.md describes' };
  const firstEnd = new Date(Math.min(...expiries.map(({ notAfterMs }) => notAfterMs)));
  return { detail: `sound until ${firstEnd.toISOString().slice(0, 10)}` };
}

/** Only the running member's: those of earlier epochs are left to expire. */
async function etcdPkiDirs(baseDir: string): Promise<string[]> {
  const layout = new Layout(baseDir);
  const state = await readIfPresent(layout.stateFile);
  const token = state && decodeState(state, layout.stateFile)?.token;
  return token && existsSync(layout.pkiDir(token)) ? [layout.pkiDir(token)] : [];
}

/** `daemonsSpec` is the one in force, which with --static-config is not in the store. */
export async function checkStore(
  context: Context,
  daemonsSpec: ClusterSpec | undefined,
): Promise<CheckResult<ClusterSpec>> {
  const store = await context.store();
  const spec = (await readSpec(store)) ?? (daemonsSpec?.etcdVersion ? daemonsSpec : undefined);
  await store.checkConditionalWrites();
  const problem = spec ? specProblem(spec) : `${store.url} holds no spec`;
  if (problem) throw new ManagerError('failed', problem, { hint: CONFIGURE });
  // A directory passes the check of conditions with no write at all.
  return { detail: await tryAccess(store), gives: spec };
}

/** A mirror needs no conditional writes, and has no spec until the daemons have copied it. */
export async function checkMirror(
  settings: ArchiveSettings,
  backupStore: string | undefined,
  env: NodeJS.ProcessEnv,
): Promise<CheckResult> {
  if (backupStore) await requireSeparateMirror({ ...settings, backupStore }, env);
  const mirror = await openMirror(settings, env);
  if (!mirror) return { detail: 'none is set' };
  try {
    return { detail: await tryAccess(mirror) };
  } finally {
    mirror.close();
  }
}

async function tryAccess(store: ObjectStore): Promise<string> {
  await store.listFolders('');
  await store.put(PROBE.key, PROBE.body);
  await store.get(PROBE.key);
  return `${store.url} can be read, listed and written`;
}

export async function checkBackupKey({ keyFiles, recipients }: ArchiveSettings): Promise<CheckResult> {
  const ids = (await readKeyring(keyFiles, recipients)).keys.map(({ id }) => id);
  return { detail: ids.length > 0 ? `this host has ${listOf(ids)}` : 'none is set' };
}

export async function checkBinaries(
  { etcdBinDir }: Announcement,
  version: string,
  env: NodeJS.ProcessEnv,
): Promise<CheckResult> {
  const binaries = new Binaries({ binDir: etcdBinDir, path: env.PATH ?? '' });
  const detail = `etcd ${await binaries.actualVersion(version)} is in ${path.dirname(await binaries.find(version))}`;
  try {
    await binaries.restoreTool();
    return { detail: `${detail}, and etcdutl is installed` };
  } catch (error) {
    return { detail: `restores cannot run: ${messageOf(error)}`, fix: hintOf(error) ?? 'install etcdutl' };
  }
}
