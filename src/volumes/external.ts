import { existsSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import path from 'node:path';
import { entriesOf } from '../runtime/durable-file.js';
import { invalid, ManagerError, refused } from '../runtime/errors.js';
import { LOCAL_PACE, openDirectory } from './directory.js';
import { HostSystem } from './host-system.js';
import { keepTrying, type Runtime } from './keep-trying.js';
import { checkMemberName } from './member-name.js';
import type { VolumeProvider } from './provider.js';

interface ExternalPlace {
  disksDir: string;
  prefix: string;
}

/** `--volume-provider=external`: the volume is `<disksDir>/<prefix>…/mnt`, which someone else has mounted. */
export function externalProvider(
  options: ExternalPlace & { address?: string | undefined },
  runtime: Runtime,
): VolumeProvider {
  return {
    address: (acquisition) =>
      keepTrying(runtime, acquisition, LOCAL_PACE, () => Promise.resolve(options.address ?? lowestAddress())),
    acquire: (acquisition) =>
      keepTrying(runtime, acquisition, LOCAL_PACE, async () => {
        const { name, baseDir } = await findExternalVolume(options);
        return { ...(await openDirectory(baseDir)), name };
      }),
  };
}

export async function findExternalVolume(where: ExternalPlace): Promise<{ name: string; baseDir: string }> {
  const { disksDir, prefix } = where;
  const entries = await entriesOf(disksDir);
  const [name, ...others] = entries
    .filter((entry) => entry.startsWith(prefix) && existsSync(path.join(disksDir, entry, 'mnt')))
    .sort();
  if (name === undefined) {
    throw new ManagerError('not-found', `no directory matches ${path.join(disksDir, prefix)}*/mnt`, {
      hint: "mount this member's disk there, or correct --volume-tag",
    });
  }
  if (others.length > 0) {
    throw refused(
      `${[name, ...others].join(' and ')} in ${disksDir} all match`,
      'a daemon looks after one member: make --volume-tag longer',
    );
  }
  return { name: checkMemberName(name, disksDir), baseDir: path.join(disksDir, name, 'mnt') };
}

/** kOps' choice: the lowest address that is neither loopback nor link-local, IPv4 first. */
function lowestAddress(): string {
  const [lowest] = Object.values(networkInterfaces())
    .flatMap((addresses) => addresses ?? [])
    .filter(({ internal, address }) => !internal && !/^(169\.254\.|fe[89ab].:)/i.test(address))
    .sort(
      (a, b) =>
        a.family.localeCompare(b.family) || a.address.localeCompare(b.address, 'en', { numeric: true }),
    );
  if (lowest) return lowest.address;
  throw new ManagerError('not-found', 'this host has no address other than loopback and link-local ones', {
    hint: 'bring its network up, or give --address',
  });
}

/** Where `--volume-provider=external` looks. */
export function externalPlace(options: {
  volumeTags: string[];
  containerized: boolean;
  mountRoot?: string | undefined;
}): ExternalPlace {
  const [prefix, ...others] = options.volumeTags;
  if (!prefix || others.length > 0) {
    throw invalid(
      '--volume-provider=external needs exactly one --volume-tag',
      "it is how the name of the volume's directory begins",
    );
  }
  return {
    disksDir: new HostSystem(options.containerized).path(options.mountRoot ?? '/mnt', 'disks'),
    prefix,
  };
}
