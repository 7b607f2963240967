import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { MESSAGES } from './api-table.js';
import type { Json, JsonObject } from './json.js';

interface Field {
  name: string;
  shape: 'plain' | 'pointer' | 'list' | 'map';
  type: string;
  omits: 'nothing' | 'empty' | 'zero';
}

/** One field as it lies in a message. */
type Wire = bigint | Buffer;

export interface Decoding {
  /** For the JSON that some fields hold. */
  parseJson(text: string): Json;
  /** Gets the path of each field that the table lacks, such as `spec.containers[].#27`. */
  unknownFields: Set<string>;
}

const SHAPES: Record<string, Field['shape']> = { '*': 'pointer', '[]': 'list', '{}': 'map' };
const OMITS: Record<string, Field['omits']> = { '?': 'empty', '??': 'zero' };
const INLINE = '-';
/** `clusterName`, which Kubernetes up to 1.24 wrote, always empty. */
const RETIRED = /(^|\.)metadata\.#15$/;
const NOTHING = Buffer.alloc(0);

const parsed = new Map<string, Map<number, Field>>();

/** Gives what Go's JSON encoder makes of the same message. Bytes that are no such message throw a plain error. */
export function decodeMessage(message: string, bytes: Buffer, decoding: Decoding, path = ''): JsonObject {
  const fields = fieldsOf(message);
  const object: JsonObject = {};
  for (const [number, wire] of wireFields(bytes)) {
    const field = fields.get(number);
    if (!field) {
      if (!RETIRED.test(`${path}#${number}`)) decoding.unknownFields.add(`${path}#${number}`);
      continue;
    }
    const { name, shape, type } = field;
    if (name === INLINE) {
      Object.assign(object, decodeMessage(type, bytesOf(wire), decoding, path));
    } else if (shape === 'list') {
      ((object[name] ??= []) as Json[]).push(decodeValue(type, wire, decoding, `${path}${name}[].`));
    } else if (shape === 'map') {
      const entry = new Map(wireFields(bytesOf(wire)));
      // `__proto__` is a valid key of a ConfigMap.
      const map = (object[name] ??= Object.create(null) as JsonObject) as JsonObject;
      const value = decodeValue(type, entry.get(2) ?? NOTHING, decoding, `${path}${name}.*.`);
      map[bytesOf(entry.get(1)).toString()] = value;
    } else {
      const value = decodeValue(type, wire, decoding, `${path}${name}.`);
      if (!isOmitted(field, value)) object[name] = value;
    }
  }
  // Any other field is always written, so one that is missing is newer than the API server that wrote this.
  for (const { name, shape, type, omits } of fields.values())
    if (omits === 'nothing' && name !== INLINE && (shape !== 'plain' || type === 'bytes'))
      object[name] ??= null;
  return object;
}

export function* wireFields(bytes: Buffer): Generator<[number, Wire]> {
  for (const reader = new BinaryReader(bytes); reader.pos < reader.len;) {
    const [number, type] = reader.tag();
    if (type === WireType.Varint) yield [number, BigInt(reader.int64())];
    else if (type === WireType.LengthDelimited) yield [number, reader.bytes() as Buffer];
    else if (type === WireType.Bit64 || type === WireType.Bit32) yield [number, reader.skip(type) as Buffer];
    else throw new Error('a field has a wire type that Kubernetes never writes');
  }
}

export function bytesOf(wire: Wire = NOTHING): Buffer {
  if (typeof wire === 'bigint') throw new Error('a number stands where bytes belong');
  return wire;
}

function integerOf(wire: Wire = 0n): number | bigint {
  if (typeof wire !== 'bigint') throw new Error('bytes stand where a number belongs');
  return Number.isSafeInteger(Number(wire)) ? Number(wire) : wire;
}

function decodeValue(type: string, wire: Wire, decoding: Decoding, path: string): Json {
  if (type === 'int') return integerOf(wire);
  if (type === 'bool') return integerOf(wire) !== 0;
  const bytes = bytesOf(wire);
  if (type === 'string') return bytes.toString();
  if (type === 'bytes') return bytes.toString('base64');
  if (type.includes('.')) return decodeMessage(type, bytes, decoding, path);
  if (type === 'strings') return [...wireFields(bytes)].map(([, item]) => bytesOf(item).toString());
  const parts = new Map(wireFields(bytes));
  const text = (number: number): string => bytesOf(parts.get(number)).toString();
  if (type === 'quantity') return text(1) || '0';
  if (type === 'intorstring') return parts.get(1) === 1n ? text(3) : integerOf(parts.get(2));
  if (type === 'json') return bytesOf(parts.get(1)).length > 0 ? decoding.parseJson(text(1)) : null;
  if (bytes.length === 0) return null;
  const seconds = new Date(Number(integerOf(parts.get(1))) * 1000).toISOString().slice(0, -'.000Z'.length);
  const micros = String(Math.floor(Number(integerOf(parts.get(2))) / 1000)).padStart(6, '0');
  return type === 'microtime' ? `${seconds}.${micros}Z` : `${seconds}Z`;
}

/** To Go's `omitempty` no struct is empty, not even a time or a port of 0. */
function isOmitted({ shape, type, omits }: Field, value: Json): boolean {
  if (shape === 'pointer' || omits === 'nothing') return false;
  return !value && (omits === 'zero' || ['string', 'bytes', 'int', 'bool'].includes(type));
}

function fieldsOf(message: string): Map<number, Field> {
  let fields = parsed.get(message);
  if (fields) return fields;
  parsed.set(message, (fields = new Map<number, Field>()));
  const folder = message.slice(0, message.indexOf('.'));
  for (const [, number, name = '', shape = '', type = '', omits = ''] of (MESSAGES[message] ?? '').matchAll(
    /(\d+) (\S+) (\*|\[\]|\{\})?([\w./]+)(\?*)/g,
  )) {
    fields.set(Number(number), {
      name,
      shape: SHAPES[shape] ?? 'plain',
      type: /^[A-Z]/.test(type) ? `${folder}.${type}` : type,
      omits: OMITS[omits] ?? 'nothing',
    });
  }
  return fields;
}
