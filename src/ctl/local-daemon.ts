import {
  type Announcement,
  chooseAnnouncement,
  readAnnouncements,
  usualRuntimeDirs,
} from '../options/host-registry.js';
import { authorityFiles, MANAGER_CA } from '../pki/authority.js';
import { readCertificates } from '../pki/pem.js';
import { refused } from '../runtime/errors.js';
import type { GlobalOptions } from './global-options.js';
import { sameStore } from './same-cluster.js';

/**
 * The daemon on this host that the options mean. kOps' pods share `/run`, and each has its own CA at the same path,
 * so there the CA tells them apart.
 */
export async function findLocalDaemon(
  options: GlobalOptions,
  env: NodeJS.ProcessEnv,
): Promise<Announcement | undefined> {
  const { 'runtime-dir': runtimeDir, 'backup-store': url, 'cluster-name': name } = options;
  const all = await readAnnouncements(runtimeDir ? [runtimeDir] : usualRuntimeDirs(env));
  if (url) {
    const ofStore = all.filter(({ backupStore }) => sameStore(backupStore, url));
    return ofStore.length > 0 ? chooseAnnouncement(ofStore, name) : undefined;
  }
  // Beside --endpoint this host's daemon only lends its settings, and none is needed.
  return options.endpoint.length > 0
    ? chooseByCa(all, options).catch(() => undefined)
    : chooseByCa(all, options);
}

async function chooseByCa(all: Announcement[], options: GlobalOptions): Promise<Announcement | undefined> {
  const name = options['cluster-name'];
  const caFileOf = ({ pkiDir }: Announcement): string =>
    authorityFiles(options['pki-dir'] ?? pkiDir, MANAGER_CA).certFile;
  const held = await Promise.all(all.map((each) => holdsCa(each, caFileOf(each))));
  // Another takes a daemon's place only if that very file is its CA: files that were replaced by hand prove nothing.
  const isDisplaced = (each: Announcement, at: number): boolean =>
    held[at] === false && all.some((other, n) => held[n] && caFileOf(other) === caFileOf(each));
  const chosen = chooseAnnouncement(name ? all : all.filter((each, at) => !isDisplaced(each, at)), name);
  if (!chosen || held[all.indexOf(chosen)] !== false) return chosen;
  const message = `${caFileOf(chosen)} is not the CA of this host's daemon of the cluster ${chosen.clusterName}`;
  throw refused(
    message,
    "run this in the pod of the cluster that you mean, once its daemon has started, or give that cluster's --pki-dir or --backup-store",
  );
}

/** Undefined if there is no telling. */
async function holdsCa({ authorities }: Announcement, file: string): Promise<boolean | undefined> {
  if (!authorities) return undefined;
  const held = await readCertificates(file).catch(() => undefined);
  return held?.some(({ fingerprint256 }) => authorities.includes(fingerprint256));
}
