import { mkdir, readdir } from 'node:fs/promises';
import path from 'node:path';
import * as z from 'zod';
import { readIfPresent, syncDirectory, writeDurably } from '../../runtime/durable-file.js';
import { parseVersioned, toJson } from '../../runtime/json.js';
import type { Host } from '../host.js';
import { mountAt, mountPointOf } from '../mount-table.js';

const FILE = 'etcd-manager/aws-volume.json';
const FORMAT = 1;

const schema = z.object({
  clusterName: z.string(),
  volumeTags: z.array(z.string()),
  instanceId: z.string(),
  volumeId: z.string(),
  deviceName: z.string(),
  tags: z.record(z.string(), z.string()),
  address: z.string().optional(),
});

/** What EC2 last said of a volume, kept on it so that a restarted daemon can go on while EC2 does not answer. */
export type VolumeNote = z.infer<typeof schema>;

export async function writeNote(host: Host, mountPoint: string, note: VolumeNote): Promise<void> {
  const file = host.path(mountPoint, FILE);
  const text = `${toJson({ format: FORMAT, ...note }, 2)}\n`;
  const stored = (await readIfPresent(file))?.toString();
  if (stored === text) return;
  if (stored) parseVersioned(z.unknown(), FORMAT, stored, file);
  if (await mkdir(path.dirname(file), { recursive: true, mode: 0o700 }))
    await syncDirectory(host.path(mountPoint));
  await writeDurably(file, text);
}

/** The notes on the volumes that are mounted now. One that cannot be read only means waiting for EC2. */
export async function readNotes(host: Host, directory: string): Promise<VolumeNote[]> {
  const notes = [];
  for (const entry of await readdir(host.path(directory)).catch(() => [])) {
    const volumeId = entry.replace(/^master-/, '');
    const mountPoint = mountPointOf(directory, volumeId);
    if (volumeId === entry || !(await mountAt(host, mountPoint))) continue;
    const note = await readNote(host.path(mountPoint, FILE)).catch(() => undefined);
    if (note?.volumeId === volumeId) notes.push(note);
  }
  return notes;
}

async function readNote(file: string): Promise<VolumeNote | undefined> {
  const stored = await readIfPresent(file);
  return stored && parseVersioned(schema, FORMAT, stored.toString(), file);
}
