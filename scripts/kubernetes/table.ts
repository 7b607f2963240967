// Writes src/kubernetes/api-table.ts from Debian's Kubernetes sources, and checks it against the samples in them.
// The table is committed, so only a new Kubernetes release calls for this: npm run kubernetes-table [-- SUITE]
import { deepStrictEqual } from 'node:assert';
import { readdir, readFile, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { gunzipSync } from 'node:zlib';
import { fromBinary } from '@bufbuild/protobuf';
import {
  FieldDescriptorProto_Label as Label,
  FieldDescriptorProto_Type as Type,
  FileDescriptorSetSchema,
  type DescriptorProto,
  type FieldDescriptorProto,
} from '@bufbuild/protobuf/wkt';
import { inTempDir, run } from '../command.js';
import { debianSuite, unpackPackages } from '../parts/apt.js';
import { readGoPackage, type GoPackage } from './go-types.js';

const inProject = (file: string) => fileURLToPath(new URL(`../../${file}`, import.meta.url));
const PACKAGES = ['golang-k8s-api-dev', 'golang-k8s-apimachinery-dev'];
const SCALARS = {
  [Type.STRING]: 'string',
  [Type.BYTES]: 'bytes',
  [Type.BOOL]: 'bool',
  [Type.INT32]: 'int',
  [Type.INT64]: 'int',
};
/** Their JSON is not their fields. src/kubernetes/protobuf.ts has a case for each. */
const SPECIAL = {
  Time: 'time',
  MicroTime: 'microtime',
  Quantity: 'quantity',
  IntOrString: 'intorstring',
  RawExtension: 'json',
  FieldsV1: 'json',
  ExtraValue: 'strings',
};
const MARKS = { nothing: '', empty: '?', zero: '??' };

interface Message {
  /** Such as `apps/v1`. */
  folder: string;
  descriptor: DescriptorProto;
  go: GoPackage;
}

async function readMessages(sources: string): Promise<Map<string, Message>> {
  const set = path.join(sources, 'descriptors.binpb');
  await run(inProject('node_modules/.bin/buf'), ['build', '--as-file-descriptor-set', `--output=${set}`], {
    cwd: sources,
  });
  const messages = new Map<string, Message>();
  for (const file of fromBinary(FileDescriptorSetSchema, await readFile(set)).file) {
    const go = await readGoPackage(path.join(sources, path.dirname(file.name)));
    const folder = path.dirname(file.name).split('/').slice(-2).join('/');
    for (const descriptor of file.messageType)
      messages.set(`.${file.package}.${descriptor.name}`, { folder, descriptor, go });
  }
  return messages;
}

function tableOf(messages: Map<string, Message>): { kinds: string[]; fields: string[] } {
  const idOf = ({ folder, descriptor }: Message) => `${folder}.${descriptor.name}`;
  const stored = [...messages.values()].filter(
    ({ go, descriptor: { name } }) =>
      go.group !== undefined && (go.kinds.has(name) || name === 'RangeAllocation'),
  );
  // It grows while it is walked.
  const needed = new Set(stored);

  function typeOf(field: FieldDescriptorProto, parent: Message): string {
    const entry = parent.descriptor.nestedType.find(({ name }) => field.typeName.endsWith(`.${name}`));
    if (entry?.options?.mapEntry) return `{}${typeOf(entry.field[1], parent)}`;
    const list = field.label === Label.REPEATED ? '[]' : '';
    if (field.type in SCALARS) return list + SCALARS[field.type];
    const message = messages.get(field.typeName);
    if (!message) throw new Error(`${idOf(parent)}.${field.name} has a type that the decoder lacks`);
    const { name } = message.descriptor;
    if (name in SPECIAL) return list + SPECIAL[name];
    if (message.go.marshallers.has(name)) throw new Error(`${idOf(message)} writes its own JSON`);
    needed.add(message);
    return list + (message.folder === parent.folder ? name : idOf(message));
  }

  const fields: string[] = [];
  for (const message of needed) {
    const described = message.descriptor.field.map((field) => {
      const go = message.go.structs.get(message.descriptor.name)?.get(field.number);
      if (!go) throw new Error(`${idOf(message)}.${field.name} is not in the Go source`);
      const type = `${go.isPointer ? '*' : ''}${typeOf(field, message)}${MARKS[go.omits]}`;
      return `${field.number} ${go.jsonName || '-'} ${type}`;
    });
    fields.push(`  '${idOf(message)}': '${described.join(', ')}',`);
  }
  const kinds = stored.map((message) => {
    const { go, folder, descriptor } = message;
    const apiVersion = [go.group, path.basename(folder)].filter(Boolean).join('/');
    const scope = go.kinds.get(descriptor.name) ? 'namespaced' : 'cluster';
    return `  '${apiVersion} ${descriptor.name}': ['${idOf(message)}', '${scope}'],`;
  });
  return { kinds: kinds.sort(), fields: fields.sort() };
}

/** The sources hold an object of each kind with every field set, as protobuf and as JSON. */
async function checkSamples(folder: string): Promise<number> {
  const { KINDS } = await import('../../src/kubernetes/api-table.js');
  const { decodeObject } = await import('../../src/kubernetes/stored-value.js');
  let count = 0;
  for (const file of (await readdir(folder)).filter((name) => name.endsWith('.json'))) {
    const wanted = JSON.parse(await readFile(path.join(folder, file), 'utf8'));
    if (!(`${wanted.apiVersion} ${wanted.kind}` in KINDS)) continue;
    const decoded = decodeObject(await readFile(path.join(folder, file.replace(/json$/, 'pb'))));
    deepStrictEqual(JSON.parse(JSON.stringify(decoded)), { object: wanted, unknownFields: [] });
    count++;
  }
  return count;
}

await inTempDir(async (root) => {
  await unpackPackages(await debianSuite(process.argv[2] ?? 'forky'), PACKAGES, root);
  const sources = path.join(root, 'usr/share/gocode/src');
  const changelog = await readFile(path.join(root, `usr/share/doc/${PACKAGES[0]}/changelog.Debian.gz`));
  const [, minor] = /\(0\.(\d+)\./.exec(gunzipSync(changelog).toString());
  const { kinds, fields } = tableOf(await readMessages(sources));
  await writeFile(
    inProject('src/kubernetes/api-table.ts'),
    `// Made by scripts/kubernetes/table.ts; do not edit. These are the field numbers, names and types of k8s.io/api and
// k8s.io/apimachinery (copyright The Kubernetes Authors, Apache-2.0), as Debian packages them in
// ${PACKAGES.join(' and ')}.

export const KUBERNETES_VERSION = '1.${minor}';

/** The message and the scope of each \`apiVersion kind\`. */
// prettier-ignore
export const KINDS: Record<string, [message: string, scope: 'namespaced' | 'cluster']> = {
${kinds.join('\n')}
};

/**
 * Each field is \`NUMBER NAME TYPE\`. The name \`-\` puts its fields in its parent. Before a type, \`*\` is a pointer, \`[]\` a
 * list and \`{}\` a map. After it, \`?\` is Go's \`omitempty\` and \`??\` its \`omitzero\`.
 */
// prettier-ignore
export const MESSAGES: Record<string, string> = {
${fields.join('\n')}
};
`,
  );
  const samples = await checkSamples(path.join(sources, 'k8s.io/api/testdata/HEAD'));
  console.log(
    `Kubernetes 1.${minor}: ${kinds.length} kinds, ${fields.length} messages; ${samples} samples decode alike`,
  );
});
