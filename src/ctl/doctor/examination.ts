import { openCloud } from '../../clouds/open.js';
import type { Announcement } from '../../options/host-registry.js';
import { invalid } from '../../runtime/errors.js';
import { openDirectory } from '../../volumes/directory.js';
import { externalPlace, findExternalVolume } from '../../volumes/external.js';
import { HostSystem } from '../../volumes/host-system.js';
import type { Context } from '../context.js';
import { archiveSettings } from '../open-archive.js';
import { checkCloud } from './cloud-checks.js';
import { useDaemonEnv } from './daemon-env.js';
import { checkHost } from './host-checks.js';
import { checkFreeSpace, checkSyncLatency } from './disk-checks.js';
import { type CheckLine, Findings } from './findings.js';
import { checkClocks, checkDaemon, checkNames, checkPeers } from './peer-checks.js';
import { checkBackupKey, checkBinaries, checkCertificates, checkMirror, checkStore } from './setup-checks.js';

const OF_THE_VOLUME = ['attachment', 'device', 'mount', 'free-space', 'disk-sync', 'disk-kind'] as const;

/** Makes every check that it can. It attaches, formats and mounts nothing. */
export async function examine(context: Context): Promise<CheckLine[]> {
  const endpoints = await context.endpoints();
  const [endpoint] = endpoints;
  const announced = await context.host();
  // With --endpoint, this host's daemon may be another cluster's.
  const host = announced && endpoints.includes(announced.endpoint) ? announced : undefined;
  if (!endpoint && !context.options['backup-store']) {
    throw invalid(
      'no daemon has run on this host since it booted',
      'start it and read its log, or give --endpoint HOST:PORT or --backup-store URL',
    );
  }
  const { env } = context.terminal;
  const archive = archiveSettings(context, host);
  const findings = new Findings();
  if (host) await findings.run('env-file', () => useDaemonEnv(context, host.envFiles ?? []));
  const [baseDir, status] = await Promise.all([
    host && checkVolume(findings, host, env),
    endpoint ? findings.run('daemon', () => checkDaemon(context)) : undefined,
  ]);
  const storeUrl = (await context.knownStoreUrl()) ?? status?.store?.url;
  // The daemon has compared its own mirror with its store, and --backup-store may name that mirror.
  const firstStore = context.options['mirror-store'] ? storeUrl : undefined;
  const [storedSpec] = await Promise.all([
    storeUrl ? findings.run('store', () => checkStore(context, status?.spec)) : undefined,
    status?.members.length ? checkCluster() : undefined,
    host || archive.mirrorStore
      ? findings.run('mirror', () => checkMirror(archive, firstStore, env))
      : undefined,
    host || archive.keyFiles.length > 0
      ? findings.run('backup-key', () => checkBackupKey(archive))
      : undefined,
  ]);

  async function checkCluster(): Promise<void> {
    const members = status?.members ?? [];
    const clocks = await findings.run('peers', () => checkPeers(context, members));
    if (clocks) await findings.run('clocks', () => Promise.resolve(checkClocks(clocks)));
    if (host) await findings.run('names', () => checkNames(host, members, env));
  }

  const dbSizeBytes = Math.max(0, ...(status?.members ?? []).map((member) => member.dbSizeBytes));
  if (host) await checkHost(findings, baseDir, dbSizeBytes);
  if (baseDir) {
    await findings.run('free-space', () => checkFreeSpace(baseDir, dbSizeBytes));
    await findings.run('disk-sync', () => checkSyncLatency(baseDir));
  }
  if (host ?? context.options['pki-dir']) {
    await findings.run('certificates', async () => checkCertificates(await context.pkiDir(), host, baseDir));
  }
  const spec = status?.spec?.etcdVersion ? status.spec : storedSpec;
  if (host && spec) await findings.run('binaries', () => checkBinaries(host, spec.etcdVersion, env));

  if (!host)
    findings.skip(
      "this is not the daemon's host",
      'env-file',
      'memory',
      'swap',
      'load',
      'tags',
      ...OF_THE_VOLUME,
      'certificates',
      'names',
      'mirror',
      'backup-key',
      'binaries',
    );
  findings.skip('the volume is not ready', ...OF_THE_VOLUME);
  if (!endpoint) findings.skip('no daemon was named', 'daemon', 'peers', 'names');
  findings.skip(status ? 'the daemon lists no members' : 'the daemon does not answer', 'peers', 'names');
  findings.skip('the peers were not reached', 'clocks');
  findings.skip('no store was named', 'store');
  findings.skip('the wanted etcd version is unknown', 'binaries');
  return findings.list();
}

/** The volume's directory, if it is ready. */
async function checkVolume(
  findings: Findings,
  announced: Announcement,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  const { volumeTags = [], containerized = false } = announced;
  const settings = { ...announced, volumeTags, containerized };
  const host = new HostSystem(containerized, env.PATH);
  const cloud = await openCloud(settings, host, env);
  if (cloud) return checkCloud(findings, cloud, host, settings);
  findings.skip("the disk is not a cloud's volume", 'tags', 'attachment', 'device');
  return findings.run('mount', async () => {
    const baseDir = settings.volumeProvider
      ? (await findExternalVolume(externalPlace(settings))).baseDir
      : (settings.dataDir ?? '');
    await openDirectory(baseDir);
    return { detail: `${baseDir} is there`, gives: baseDir };
  });
}
