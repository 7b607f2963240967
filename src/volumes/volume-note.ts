import * as z from 'zod';
import { readIfPresent, writeDurably } from '../runtime/durable-file.js';
import { parseVersioned, toJson } from '../runtime/json.js';
import type { HostSystem } from './host-system.js';

const FORMAT = 1;

const schema = z.object({
  volumeTags: z.array(z.string()),
  instanceId: z.string(),
  volumeId: z.string(),
  uniqueId: z.string().optional(),
  deviceName: z.string(),
  tags: z.record(z.string(), z.string()),
});

/** What the cloud last said of this host's volume, so that a restarted daemon can go on while it does not answer. */
export type VolumeNote = z.infer<typeof schema>;

/** Beside the mount point, where it can be read after a reboot. */
export function noteFileOf(host: HostSystem, mountDirectory: string, clusterName: string): string {
  return host.path(mountDirectory, `.etcd-manager-${clusterName}.json`);
}

export async function writeNote(file: string, note: VolumeNote): Promise<void> {
  const text = `${toJson({ format: FORMAT, ...note }, 2)}\n`;
  const stored = (await readIfPresent(file))?.toString();
  if (stored === text) return;
  if (stored) parseVersioned(z.unknown(), FORMAT, stored, file);
  await writeDurably(file, text);
}

export async function readNote(file: string): Promise<VolumeNote | undefined> {
  const stored = await readIfPresent(file);
  return stored && parseVersioned(schema, FORMAT, stored.toString(), file);
}
