import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';

/** Fields 1 to 3 of a protobuf message, which is all that we need of etcd's leases, alarms and log entries. */
export function decodeIntegers(message: Uint8Array): [bigint, bigint, bigint] {
  const fields: [bigint, bigint, bigint] = [0n, 0n, 0n];
  for (const reader = new BinaryReader(message); reader.pos < reader.len;) {
    const [field, wireType] = reader.tag();
    if (field <= fields.length && wireType === WireType.Varint) fields[field - 1] = BigInt(reader.uint64());
    else reader.skip(wireType);
  }
  return fields;
}
