import { existsSync } from 'node:fs';
import { readFile, realpath } from 'node:fs/promises';
import path from 'node:path';
import type { HostSystem } from './host-system.js';

export interface Mount {
  /** `major:minor`. */
  deviceNumber: string;
  /** The directory of the file system that is mounted: `/` unless it is a bind mount of a part. */
  subtree: string;
  point: string;
  source: string;
  readOnly: boolean;
}

/** Where volumes are mounted: kOps' choice, unless `--mount-root` makes another. */
export function mountDirectory(host: HostSystem, mountRoot: string | undefined): string {
  const root = path.resolve(mountRoot ?? '/mnt');
  return root === '/mnt' && existsSync(host.path('/mnt/disks')) ? '/mnt/disks' : root;
}

/** Of the volumes that are attached, the one in use comes first. */
export async function mountedFirst<Volume extends { mountName: string }>(
  host: HostSystem,
  directory: string,
  volumes: Volume[],
): Promise<Volume[]> {
  const mounts = await Promise.all(
    volumes.map(({ mountName }) => mountAt(host, path.join(directory, mountName))),
  );
  return [...new Set([...volumes.filter((_, index) => mounts[index]), ...volumes])];
}

/** The topmost mount on exactly this directory. */
export async function mountAt(host: HostSystem, point: string): Promise<Mount | undefined> {
  const real = await resolveOnHost(host, point);
  const table = await readFile(host.path(host.containerized ? '/proc/1' : '/proc/self', 'mountinfo'), 'utf8');
  return table
    .split('\n')
    .map(parseLine)
    .findLast((mount) => mount.point === real);
}

/** The kernel lists mount points with links followed, and some systems make /mnt a link. */
async function resolveOnHost(host: HostSystem, point: string): Promise<string> {
  const real = await realpath(host.path(point)).catch(() => host.path(point));
  return path.join('/', path.relative(host.path('/'), real));
}

function parseLine(line: string): Mount {
  const fields = line
    .split(' ')
    .map((field) =>
      field.replace(/\\(\d{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8))),
    );
  const [, , deviceNumber = '', subtree = '', point = '', options = ''] = fields;
  const [, source = '', fileSystemOptions = ''] = fields.slice(fields.indexOf('-') + 1);
  const readOnly = `${options},${fileSystemOptions}`.split(',').includes('ro');
  return { deviceNumber, subtree, point, source, readOnly };
}
