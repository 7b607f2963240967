import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { readdir, readFile } from 'node:fs/promises';
import path from 'node:path';
import * as z from 'zod';
import { ManagerError } from '../runtime/errors.js';
import { parseJson } from '../runtime/json.js';
import { decodeIntegers } from './integer-fields.js';
import { scanLog } from './wal-tail.js';

/** What etcd's v2 API has left in the part of a member's data that etcd reads as it starts. */
export interface V2Remains {
  /** Of the snapshot that the log starts from, or 0. */
  snapshotIndex: bigint;
  /** The last v2 request in the log since its snapshot. Up to 3.5, etcd writes one of its own at each start. */
  lastRequest: bigint | undefined;
  /** The last that was not etcd's own. */
  lastClientRequest: bigint | undefined;
  /** The top-level keys, the users and the roles in the snapshot's v2 store. */
  names: string[];
}

const NORMAL_ENTRY = 0n;
const OWN_PATH = /^\/0\/(version|members\/[0-9a-f]+\/attributes)$/;
const children = <Child extends z.ZodType>(
  child: Child,
): z.ZodType<{ Children?: Record<string, z.output<Child>> | null | undefined }> =>
  z.object({ Children: z.record(z.string(), child).nullish() });
const storeSchema = z.object({ Root: children(children(children(z.unknown()))) });

/** `memberDir` holds `wal/` and `snap/`. Its etcd may be running. */
export async function v2RemainsOf(memberDir: string): Promise<V2Remains> {
  let [lastRequest, lastClientRequest] = [0n, 0n];
  const snapshotIndex = await scanLog(path.join(memberDir, 'wal'), (entry) => {
    const [type, , index] = decodeIntegers(entry);
    const request = type === NORMAL_ENTRY ? bytesIn(entry, 4) : undefined;
    // Field 2 is a v2 request's method. No v3 request has it.
    const method = bytesIn(request, 2);
    if (!method) return;
    lastRequest = index;
    if (method.toString() !== 'PUT' || !OWN_PATH.test(String(bytesIn(request, 3)))) lastClientRequest = index;
  });
  const sinceSnapshot = (index: bigint): bigint | undefined => (index > snapshotIndex ? index : undefined);
  return {
    snapshotIndex,
    lastRequest: sinceSnapshot(lastRequest),
    lastClientRequest: sinceSnapshot(lastClientRequest),
    names: snapshotIndex > 0n ? await namesIn(path.join(memberDir, 'snap'), snapshotIndex) : [],
  };
}

async function namesIn(snapDir: string, index: bigint): Promise<string[]> {
  const ending = `-${index.toString(16).padStart(16, '0')}.snap`;
  const name = (await readdir(snapDir)).find((each) => each.endsWith(ending));
  if (!name) throw new ManagerError('not-found', `${snapDir} lacks the snapshot at entry ${index}`);
  // A checksum and Raft's snapshot, whose data is the v2 store as JSON.
  const json = bytesIn(bytesIn(await readFile(path.join(snapDir, name)), 2), 1);
  const { Root } = parseJson(storeSchema, String(json), `etcd's snapshot ${name}`);
  const { 1: keys, 2: auth } = Root.Children ?? {};
  return [
    ...Object.keys(keys?.Children ?? {}).map((key) => `/${key}`),
    ...['user', 'role'].flatMap((kind) =>
      Object.keys(auth?.Children?.[`${kind}s`]?.Children ?? {}).map((each) => `the ${kind} ${each}`),
    ),
  ];
}

function bytesIn(message: Uint8Array | undefined, wanted: number): Buffer | undefined {
  for (const reader = new BinaryReader(message ?? new Uint8Array()); reader.pos < reader.len;) {
    const [field, wireType] = reader.tag();
    if (field === wanted && wireType === WireType.LengthDelimited) {
      const { buffer, byteOffset, byteLength } = reader.bytes();
      return Buffer.from(buffer, byteOffset, byteLength);
    }
    reader.skip(wireType);
  }
  return undefined;
}
