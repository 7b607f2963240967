import prettyBytes from 'pretty-bytes';
import { countOf, listOf } from '../../cluster/phrases.js';
import {
  ObjectPlace,
  type GetObjectsReply,
  type StoredObject,
} from '../../generated/etcdmanager/v1/kubernetes.js';
import { KUBERNETES_VERSION } from '../../kubernetes/api-table.js';
import { objectAt, textAt, type JsonObject } from '../../kubernetes/json.js';
import { jsonText, servedObject, yamlText } from '../../kubernetes/object-text.js';
import { crdNameOf, describePlace, singularName } from '../../kubernetes/resources.js';
import { attempt, decodeMetadata, encryptionKeyOf, objectOf } from '../../kubernetes/stored-value.js';
import { hasCode, ManagerError, messageOf } from '../../runtime/errors.js';
import type { Output } from './output.js';

const NAMED_PROBLEMS = 20;
const HEAD = ['NAMESPACE', 'NAME', 'CREATED', 'REVISION', 'SIZE', 'STATE'];

interface Manner {
  format: 'text' | 'yaml' | 'json' | 'name';
  /** Wraps the objects in a `List`, as kubectl does. */
  isList: boolean;
  keepsManagedFields: boolean;
}

/** Prints objects as they arrive. Only a table is held, for its widths. */
export class ObjectPrinter {
  count = 0;
  #problems = 0;
  #unlabelled = 0;
  readonly #rows: string[][] = [];
  readonly #kinds = new Map<string, string>();
  readonly #unknownFields = new Set<string>();
  /** The last line of an item in JSON, which gets a comma if another follows. */
  #lastLine = '';

  constructor(
    private readonly output: Output,
    private readonly manner: Manner,
  ) {}

  /** Whether nothing was left out for being unreadable. */
  get isWhole(): boolean {
    return this.#problems + this.#unlabelled === 0;
  }

  async print(replies: AsyncIterable<GetObjectsReply>): Promise<void> {
    const { output } = this;
    for await (const { at, objects } of withNoSecondTry(replies)) {
      for (const note of at ? [...at.notes, `in ${at.description}`] : []) output.note(note);
      this.#unlabelled += objects?.unreadable ?? 0;
      output.lines((objects?.items ?? []).flatMap((item) => this.#linesOf(item)));
    }
    this.#finish();
    noteUnknownFields(output, this.#unknownFields);
    noteUnlabelled(output, this.#unlabelled);
    if (this.#problems > NAMED_PROBLEMS)
      output.note(`${this.#problems - NAMED_PROBLEMS} more objects are left out too`, 'error: ');
  }

  #linesOf({ place = ObjectPlace.create(), value, revision }: StoredObject): string[] {
    const { format, isList, keepsManagedFields } = this.manner;
    const { folder, namespace, name } = place;
    if (!this.#kinds.get(folder) && crdNameOf(folder))
      this.#kinds.set(folder, textAt(objectOf(value), 'kind'));
    const kind = this.#kinds.get(folder);
    if (format === 'name' || format === 'text') {
      this.count++;
      const fullName = `${singularName(folder, kind)}/${name}`;
      if (format === 'name') return [fullName];
      const [created, state] = stateOf(value);
      this.#rows.push([namespace, fullName, created, String(revision), prettyBytes(value.length), state]);
      return [];
    }
    const decoded = attempt(() => servedObject(value, revision));
    if (decoded instanceof ManagerError) {
      const message = `${describePlace(place, kind)} ${decoded.message}`;
      if (!isList)
        throw new ManagerError(decoded.code, message, {
          hint: '`etcd-manager-ctl backup get` prints its bytes',
        });
      if (this.#problems++ < NAMED_PROBLEMS) this.output.note(`${message}; it is left out`, 'error: ');
      return [];
    }
    const { object, unknownFields } = decoded;
    for (const field of unknownFields) this.#unknownFields.add(`${textAt(object, 'kind')} ${field}`);
    if (!keepsManagedFields) delete objectAt(object, 'metadata').managedFields;
    return this.#itemLines(object);
  }

  #itemLines(object: JsonObject): string[] {
    const { format, isList } = this.manner;
    const isFirst = this.count++ === 0;
    if (format === 'yaml') {
      const lines = yamlText(isList ? [object] : object)
        .split('\n')
        .slice(0, -1);
      return isList && isFirst ? ['apiVersion: v1', 'items:', ...lines] : lines;
    }
    if (!isList) return jsonText(object).split('\n');
    const indent = ' '.repeat(8);
    const before = isFirst ? ['{', '    "apiVersion": "v1",', '    "items": ['] : [`${this.#lastLine},`];
    const lines = (indent + jsonText(object, indent)).split('\n');
    this.#lastLine = lines.pop() ?? '';
    return [...before, ...lines];
  }

  #finish(): void {
    const { format, isList } = this.manner;
    if (format === 'text') return this.#printTable();
    if (format === 'name' || !isList) return;
    const empty = { apiVersion: 'v1', items: [], kind: 'List' };
    const end =
      this.count === 0
        ? (format === 'yaml' ? yamlText : jsonText)(empty).trimEnd().split('\n')
        : format === 'yaml'
          ? ['kind: List']
          : [this.#lastLine, '    ],', '    "kind": "List"', '}'];
    this.output.lines(end);
  }

  /** `table` takes minutes for 100,000 rows. */
  #printTable(): void {
    if (this.#rows.length === 0) return;
    const widths = HEAD.map((_, at) =>
      this.#rows.reduce((widest, row) => Math.max(widest, row[at]?.length ?? 0), 0),
    );
    const lineOf = (row: string[]): string =>
      row
        .flatMap((cell, at) => (widths[at] ? cell.padEnd(Math.max(widths[at], HEAD[at]?.length ?? 0)) : []))
        .join('  ')
        .trimEnd();
    this.output.line(lineOf(HEAD));
    while (this.#rows.length > 0) this.output.lines(this.#rows.splice(0, 1000).map(lineOf));
  }
}

function stateOf(value: Buffer): [created: string, state: string] {
  if (encryptionKeyOf(value)) return ['-', 'encrypted'];
  const metadata = attempt(() => decodeMetadata(value));
  if (metadata instanceof ManagerError) return ['-', 'unreadable'];
  return [
    textAt(metadata, 'creationTimestamp') || '-',
    textAt(metadata, 'deletionTimestamp') && 'terminating',
  ];
}

export function noteUnknownFields(output: Output, fields: Set<string>): void {
  if (fields.size === 0) return;
  const named = [...fields].slice(0, NAMED_PROBLEMS);
  const more = fields.size > named.length ? [`${fields.size - named.length} more`] : [];
  output.note(
    `fields that Kubernetes ${KUBERNETES_VERSION} does not have are left out: ${listOf([...named, ...more])}`,
    'warning: ',
  );
}

export function noteUnlabelled(output: Output, count: number): void {
  if (count === 0) return;
  output.note(
    `-l passed over ${countOf(count, 'object')} whose labels are encrypted or damaged`,
    'warning: ',
  );
}

/** What is printed cannot be taken back, so the store must not stand in for a daemon that fails midway. */
export async function* withNoSecondTry<Reply>(replies: AsyncIterable<Reply>): AsyncGenerator<Reply> {
  let hasBegun = false;
  try {
    for await (const reply of replies) {
      hasBegun = true;
      yield reply;
    }
  } catch (cause) {
    if (!hasBegun || !hasCode(cause, 'unavailable')) throw cause;
    const message = `the output is not complete: ${messageOf(cause)}`;
    throw new ManagerError('failed', message, { hint: 'run the command again', cause });
  }
}
