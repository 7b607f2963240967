import * as z from 'zod';
import { parseJson, toJson } from '../runtime/json.js';
import type { ControlStore } from './object-store.js';

export const HEARTBEAT_KEY = 'control/etcd-manager-heartbeat';
const FORMAT = 1;

const beatSchema = z.object({
  /** The daemon whose member has just served a linearizable read. */
  by: z.string(),
  /** For people. Readers go by changes alone, since clocks differ. */
  time: z.string(),
  /** Rises with each beat. */
  serial: z.int(),
  /** Changes when a writer finds that the store has lost a beat, and so perhaps anything else. */
  generation: z.string(),
});
export type Beat = z.infer<typeof beatSchema>;

export interface FoundBeat {
  text: string;
  version: string;
  /** Absent if it cannot be parsed. Any change shows life all the same. */
  beat?: Beat;
}

export async function readHeartbeat(store: ControlStore): Promise<FoundBeat | undefined> {
  const object = await store.get(HEARTBEAT_KEY);
  if (!object) return undefined;
  const found = { text: object.body.toString(), version: object.version };
  try {
    return { ...found, beat: parseJson(beatSchema, found.text, HEARTBEAT_KEY) };
  } catch {
    return found;
  }
}

/** Replaces exactly that version, so no two beats share a serial unless the store has gone back. */
export async function writeHeartbeat(
  store: ControlStore,
  beat: Beat,
  replaces: string | undefined,
): Promise<FoundBeat> {
  const text = toJson({ format: FORMAT, ...beat });
  const condition = replaces === undefined ? ({ ifAbsent: true } as const) : { ifVersion: replaces };
  return { text, beat, version: await store.put(HEARTBEAT_KEY, text, { condition }) };
}
