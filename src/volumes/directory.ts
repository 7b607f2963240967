import { stat } from 'node:fs/promises';
import path from 'node:path';
import { readIfPresent, writeDurably } from '../runtime/durable-file.js';
import { hasCode, invalid, ManagerError, refused } from '../runtime/errors.js';
import { keepTrying, type Runtime } from './keep-trying.js';
import { checkMemberName } from './member-name.js';
import type { HostVolume, VolumeProvider } from './provider.js';

export const LOCAL_PACE = { firstMs: 200, maxMs: 2000 };

/** No provider: the volume is `--data-dir`. */
export function directoryProvider(
  options: { dataDir: string; name?: string | undefined; address?: string | undefined },
  runtime: Runtime,
): VolumeProvider {
  const baseDir = path.resolve(options.dataDir);
  return {
    address: () => Promise.resolve(options.address ?? '127.0.0.1'),
    acquire: (acquisition) =>
      keepTrying(runtime, acquisition, LOCAL_PACE, async () => {
        const directory = await openDirectory(baseDir);
        return { ...directory, name: options.name ?? (await readOrMakeId(baseDir, runtime)) };
      }),
  };
}

/** A directory that someone else provides. It is never created: a missing one may be a disk that failed to mount. */
export async function openDirectory(baseDir: string): Promise<Omit<HostVolume, 'name'>> {
  const device = await deviceOf(baseDir);
  return {
    baseDir,
    async verify() {
      if ((await deviceOf(baseDir)) === device) return;
      throw refused(
        `${baseDir} is on another file system than when the daemon started`,
        'mount the right disk there and restart the daemon',
      );
    },
    maintain: () => Promise.resolve(),
  };
}

async function deviceOf(directory: string): Promise<number> {
  const found = await stat(directory).catch((cause: unknown) => {
    if (!hasCode(cause, 'ENOENT')) throw cause;
    throw new ManagerError('not-found', `the data directory ${directory} does not exist`, {
      hint: 'mount its disk, or create it empty if this member is new',
      cause,
    });
  });
  if (!found.isDirectory()) throw invalid(`${directory} is not a directory`);
  return found.dev;
}

async function readOrMakeId(baseDir: string, { random }: Runtime): Promise<string> {
  const file = path.join(baseDir, 'myid');
  const stored = await readIfPresent(file);
  if (stored) return checkMemberName(stored.toString().trim(), file);
  const id = random.token();
  await writeDurably(file, id, 0o644);
  return id;
}
