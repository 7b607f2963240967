// Reads from Go's source what the .proto files leave out: how each field is written in JSON, and which kinds are stored.
import { readdir, readFile } from 'node:fs/promises';
import path from 'node:path';

export interface GoField {
  /** Empty for a struct whose fields stand in its parent. */
  jsonName: string;
  isPointer: boolean;
  omits: 'nothing' | 'empty' | 'zero';
}

export interface GoPackage {
  group: string | undefined;
  /** By type, and then by protobuf field number. */
  structs: Map<string, Map<number, GoField>>;
  /** The types that the API server stores, and whether each lives in a namespace. */
  kinds: Map<string, boolean>;
  /** The types that write their JSON themselves. */
  marshallers: Set<string>;
}

export async function readGoPackage(folder: string): Promise<GoPackage> {
  const files = (await readdir(folder)).filter((name) => /(?<!_test|\.pb)\.go$/.test(name)).sort();
  const texts = await Promise.all(files.map((name) => readFile(path.join(folder, name), 'utf8')));
  const source = texts.join('\n');
  const structs: GoPackage['structs'] = new Map();
  const kinds: GoPackage['kinds'] = new Map();
  for (const [, comments, name, body] of source.matchAll(
    /((?:^(?:\/\/.*)?\n)*)^type (\w+) struct ?\{(\}|[^]*?^\})/gm,
  )) {
    structs.set(name, new Map(body.split('\n').flatMap(fieldOf)));
    // Reviews, evictions and the like are answered, not stored.
    if (/\+genclient$/m.test(comments) && !/\+genclient:(noVerbs|onlyVerbs=create$)/m.test(comments))
      kinds.set(name, !comments.includes('+genclient:nonNamespaced'));
  }
  for (const [, name, version, original] of source.matchAll(/^type (\w+) (v\d\w*)\.(\w+)$/gm)) {
    const fields = (await readGoPackage(path.join(folder, '..', version))).structs.get(original);
    if (fields) structs.set(name, fields);
  }
  const marshallers = [...source.matchAll(/^func \(\w+ \*?(\w+)\) MarshalJSON\(/gm)].map(([, name]) => name);
  const group = /^const GroupName = "(.*)"/m.exec(source)?.[1];
  return { group, structs, kinds, marshallers: new Set(marshallers) };
}

function fieldOf(line: string): [number, GoField][] {
  const [, declared, tags = ''] = /^\s*([^/`\s][^`]*)`(.*)`/.exec(line) ?? [];
  const number = /protobuf:"\w+,(\d+)/.exec(tags)?.[1];
  if (!number) return [];
  const words = declared.trim().split(/\s+/);
  const [name, ...options] = (/json:"(.*?)"/.exec(tags)?.[1] ?? '').split(',');
  const omits = options.includes('omitzero') ? 'zero' : options.includes('omitempty') ? 'empty' : 'nothing';
  const jsonName = name || (words.length > 1 ? words[0] : '');
  return [[Number(number), { jsonName, isPointer: words.at(-1).startsWith('*'), omits }]];
}
