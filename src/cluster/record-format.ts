import * as z from 'zod';
import { parseKeeping, parseVersioned, toJson } from '../runtime/json.js';
import { KINDS } from './operations/table.js';
import { AS_READ, RECORD_FORMAT, recordSchema, type ClusterRecord } from './record.js';

type Fields = Record<string, unknown>;

const part = z.looseObject({}).optional();

/** Format 1 had a field for each kind of work in progress, and one outcome. */
const format1Schema = z.looseObject({
  operation: part,
  import: part,
  replacement: part,
  resize: part,
  upgrade: part,
  rotation: part,
  space: z.looseObject({ round: part }).optional(),
  hashes: part,
  lastOutcome: part,
});

function fromFormat1(old: z.infer<typeof format1Schema>): Fields {
  const { operation, import: importing, replacement, resize, upgrade, rotation, lastOutcome, ...rest } = old;
  const { space, hashes } = old;
  const round = space?.epoch === old.epoch ? space?.round : undefined;
  const operations = [
    operation && { ...operation, exclusive: true },
    importing && { ...importing, kind: 'import', setback: undefined, lastFailure: importing.setback },
    replacement,
    resize,
    upgrade,
    rotation && { ...rotation, kind: 'rotate-ca' },
    round && { ...round, kind: 'defrag', token: old.token },
  ];
  return {
    ...rest,
    format: RECORD_FORMAT,
    writerLevel: 1,
    operations: operations.filter(Boolean),
    outcomes: lastOutcome ? [lastOutcome] : [],
    space: space && { ...space, round: undefined },
    // A comparison that was under way is simply made again.
    hashes: hashes && { ...hashes, running: undefined },
  };
}

/** Reads a record of this or an earlier format. Fields and operations that this release does not know stay in it. */
export function parseRecord(text: string, what: string): ClusterRecord {
  const stored = parseVersioned(z.looseObject({ format: z.int() }), RECORD_FORMAT, text, what);
  const fields = stored.format === 1 ? fromFormat1(parseKeeping(format1Schema, stored, what)) : stored;
  const record = parseKeeping(recordSchema, fields, what);
  const operations = record.operations.map((operation) => {
    const row = KINDS.find(({ kind }) => kind === operation.kind);
    return row ? parseKeeping(row.schema, operation, `the ${row.kind} in ${what}`) : operation;
  });
  return { ...record, operations, [AS_READ]: text };
}

/** Safety rule 13: a version that another daemon wrote is passed on as it was read, in its own format. */
export function encodeRecord(record: ClusterRecord): string {
  const { [AS_READ]: text, signingKey, overtakenBy } = record;
  if (text === undefined) return toJson(record);
  // These two belong to a volume's copy, not to the version.
  const fields = JSON.parse(text) as Fields;
  const isSame = fields.signingKey === signingKey && fields.overtakenBy === overtakenBy;
  return isSame ? text : toJson({ ...fields, signingKey, overtakenBy });
}
