import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

type Field = [number, string | Uint8Array | number];

export function message(...fields: Field[]): Uint8Array {
  const writer = new BinaryWriter();
  for (const [number, value] of fields) {
    if (typeof value === 'number') writer.tag(number, WireType.Varint).int64(value);
    else writer.tag(number, WireType.LengthDelimited).bytes(Buffer.from(value));
  }
  return writer.finish();
}

/** A value as kube-apiserver stores a built-in kind. */
export function protobufValue(apiVersion: string, kind: string, ...fields: Field[]): Buffer {
  const envelope = message([1, message([1, apiVersion], [2, kind])], [2, message(...fields)]);
  return Buffer.concat([Buffer.from('k8s\0'), envelope]);
}

export const jsonValue = (object: object) => Buffer.from(JSON.stringify(object));
export const encryptedValue = (keyName: string) =>
  Buffer.from(`k8s:enc:aesgcm:v1:${keyName}:\xff\x00`, 'latin1');
