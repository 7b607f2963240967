import { ManagerError, messageOf, refused } from '../runtime/errors.js';
import { KINDS, KUBERNETES_VERSION } from './api-table.js';
import { isObject, objectAt, parseStoredJson, textAt, type Json, type JsonObject } from './json.js';
import { bytesOf, decodeMessage, wireFields } from './protobuf.js';

// An error here has no subject: its message follows the object's name. `refused` means that the value is sound.

const PROTOBUF = Buffer.from('k8s\0');
const CBOR = Buffer.from([0xd9, 0xd9, 0xf7]);
const ENCRYPTED = /^k8s:enc:([^:]+):([^:]+):([^:]*):/;
const LONGEST_ENCRYPTION_PREFIX = 512;

export interface Decoded {
  object: JsonObject;
  /** The fields that are newer than our table, and left out. */
  unknownFields: string[];
}

export interface EncryptionKey {
  provider: string;
  version: string;
  /** As in the API server's EncryptionConfiguration. */
  name: string;
}

export function encryptionKeyOf(value: Buffer): EncryptionKey | undefined {
  const [, provider, version = '', name = ''] =
    ENCRYPTED.exec(value.toString('utf8', 0, LONGEST_ENCRYPTION_PREFIX)) ?? [];
  return provider ? { provider, version, name } : undefined;
}

export function describeKey({ provider, name }: EncryptionKey): string {
  return `the ${provider} key ${JSON.stringify(name)}`;
}

/** The object in its stored version, without the `resourceVersion` that the API server adds. */
export function decodeObject(value: Buffer, parseJson: (text: string) => Json = parseStoredJson): Decoded {
  if (!startsWith(value, PROTOBUF)) return { object: decodeJson(value, parseJson), unknownFields: [] };
  return asDamage(() => {
    const { apiVersion, kind, raw } = unwrap(value);
    const [message] = KINDS[`${apiVersion} ${kind}`] ?? [];
    if (!message) {
      const what = JSON.stringify(`${apiVersion} ${kind}`.slice(0, 200));
      throw refused(`is of the kind ${what}, which Kubernetes ${KUBERNETES_VERSION} does not have`);
    }
    const unknownFields = new Set<string>();
    const object = { apiVersion, kind, ...decodeMessage(message, raw, { parseJson, unknownFields }) };
    return { object, unknownFields: [...unknownFields] };
  });
}

/** Quicker than the whole object, and works for any kind. */
export function decodeMetadata(value: Buffer): JsonObject {
  if (!startsWith(value, PROTOBUF)) return objectAt(decodeJson(value, parseStoredJson), 'metadata');
  return asDamage(() => {
    const metadata = bytesOf(new Map(wireFields(unwrap(value).raw)).get(1));
    return decodeMessage('meta/v1.ObjectMeta', metadata, { parseJson: () => null, unknownFields: new Set() });
  });
}

/** Gives the reason in place of what cannot be read. */
export function attempt<T>(read: () => T): T | ManagerError {
  try {
    return read();
  } catch (error) {
    if (error instanceof ManagerError) return error;
    throw error;
  }
}

/** Undefined where it cannot be read. */
export function metadataOf(value: Buffer): JsonObject | undefined {
  const metadata = attempt(() => decodeMetadata(value));
  return metadata instanceof ManagerError ? undefined : metadata;
}

/** Undefined where it cannot be read. */
export function objectOf(value: Buffer): JsonObject | undefined {
  const decoded = attempt(() => decodeObject(value));
  return decoded instanceof ManagerError ? undefined : decoded.object;
}

function decodeJson(value: Buffer, parseJson: (text: string) => Json): JsonObject {
  const key = encryptionKeyOf(value);
  if (key) throw refused(`is encrypted with ${describeKey(key)}, which only kube-apiserver has`);
  if (startsWith(value, CBOR)) throw refused('is stored as CBOR, which etcd-manager does not read');
  const text = value.toString();
  const object = /^\s*\{/.test(text) ? parseJson(text) : undefined;
  if (isObject(object) && textAt(object, 'kind')) return object;
  throw new ManagerError('damaged', "is damaged: it is neither Kubernetes' protobuf nor an object in JSON");
}

function unwrap(value: Buffer): { apiVersion: string; kind: string; raw: Buffer } {
  const envelope = new Map(wireFields(value.subarray(PROTOBUF.length)));
  const type = new Map(wireFields(bytesOf(envelope.get(1))));
  if (!type.has(2) || !envelope.has(2)) throw new Error('it holds no object');
  return {
    apiVersion: bytesOf(type.get(1)).toString(),
    kind: bytesOf(type.get(2)).toString(),
    raw: bytesOf(envelope.get(2)),
  };
}

function asDamage<T>(decode: () => T): T {
  try {
    return decode();
  } catch (cause) {
    if (cause instanceof ManagerError) throw cause;
    throw new ManagerError('damaged', `is damaged: its protobuf is not valid (${messageOf(cause)})`, {
      cause,
    });
  }
}

function startsWith(value: Buffer, magic: Buffer): boolean {
  return magic.equals(value.subarray(0, magic.length));
}
