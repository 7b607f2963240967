import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import fc from 'fast-check';
import { parse } from 'yaml';
import { compareValues } from '../../src/kubernetes/changes.js';
import { jsonText, servedObject, yamlText } from '../../src/kubernetes/object-text.js';
import { Registry } from '../../src/kubernetes/registry.js';
import { BUILT_IN, customResource, matchResource } from '../../src/kubernetes/resources.js';
import { parseSelector } from '../../src/kubernetes/selector.js';
import { attempt, decodeObject } from '../../src/kubernetes/stored-value.js';
import { undeleteCommand } from '../../src/kubernetes/undelete/command.js';
import { printable } from '../../src/options/terminal-text.js';
import { encryptedValue, jsonValue, message, protobufValue } from './values.js';

const CONFIG_MAP = protobufValue(
  'v1',
  'ConfigMap',
  [1, message([1, 'a'], [8, message([1, 86_400])])],
  [2, message([1, 'k'], [2, 'v'])],
);

describe("a stored value of Kubernetes'", () => {
  it('is decoded, with its revision as its resourceVersion', () => {
    expect(JSON.parse(jsonText(servedObject(CONFIG_MAP, 7n).object))).to.deep.equal({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'a', creationTimestamp: '1970-01-02T00:00:00Z', resourceVersion: '7' },
      data: { k: 'v' },
    });
  });

  it('names a field that is newer than the table', () => {
    const pod = protobufValue('v1', 'Pod', [2, message([2, message([1, 'main'], [999, 'new'])])]);
    expect(decodeObject(pod).unknownFields).to.deep.equal(['spec.containers[].#999']);
  });

  const deep = `${'['.repeat(200_000)}${']'.repeat(200_000)}`;
  for (const [what, value, problem] of [
    ['of an unknown kind', protobufValue('v9', 'Gadget'), 'is of the kind "v9 Gadget", which Kubernetes'],
    ['that is encrypted', encryptedValue('old'), 'is encrypted with the aesgcm key "old"'],
    ['in CBOR', Buffer.from('d9d9f7a0', 'hex'), 'is stored as CBOR'],
    ['that is cut short', CONFIG_MAP.subarray(0, -3), 'is damaged: its protobuf is not valid'],
    ['that is empty', Buffer.alloc(0), 'is damaged'],
    [
      'with broken JSON',
      Buffer.from('{"kind":"A","password":hunter2}'),
      /^is damaged: its JSON is not valid$/,
    ],
    ['that is very deep', Buffer.from(`{"kind":"A","spec":${deep}}`), 'is nested more than 500 levels deep'],
    [
      'with very deep JSON inside',
      protobufValue('apps/v1', 'ControllerRevision', [2, message([1, deep])]),
      'is nested more than 500',
    ],
  ] as const)
    it(`${what} is said to be so`, () =>
      void expect(() => servedObject(value, 1n)).to.throw(problem as string));

  it('that is as deep as allowed is printed and compared', () => {
    const value = Buffer.from(
      `{"kind":"A","n":12345678901234567890,"spec":${'{"a":'.repeat(498)}1${'}'.repeat(498)}}`,
    );
    expect(jsonText(servedObject(value, 1n).object)).to.include('12345678901234567890');
    expect(compareValues({ before: undefined, after: value }, { hidesData: false }).diff).to.have.length(501);
  });

  it('gives an object or a clear error, whichever byte is changed', () => {
    const change = fc.tuple(fc.nat(CONFIG_MAP.length - 1), fc.nat(255));
    const holds = (changes) => {
      const value = Buffer.from(CONFIG_MAP);
      for (const [at, byte] of changes) value[at] = byte;
      const result = attempt(() => yamlText(servedObject(value, 1n).object));
      expect(typeof result === 'string' ? result : result.message).to.match(/^apiVersion|^is /);
    };
    fc.assert(fc.property(fc.array(change, { maxLength: 3 }), holds), { seed: 17, numRuns: 500 });
  });

  it('keeps any text through YAML, and sends a terminal no control character', () => {
    const text = fc.oneof(
      fc.string({ unit: 'binary' }),
      fc.string({ unit: fc.constantFrom(...' \n\t#:-"0xe_.\x1b\x85') }),
    );
    const holds = (key, value) => {
      const lines = yamlText({ data: { [`k${key}`]: value } })
        .split('\n')
        .map(printable);
      expect(parse(lines.join('\n'), { version: '1.1' })).to.deep.equal({ data: { [`k${key}`]: value } });
    };
    fc.assert(fc.property(text, text, holds), { seed: 17, numRuns: 500 });
  });

  it("hides a Secret's values in a diff, and the copy of them that kubectl apply keeps", () => {
    const secret = (password) =>
      jsonValue({
        kind: 'Secret',
        metadata: { annotations: { applied: password } },
        data: { password, user: 'cm9vdA==' },
      });
    const diff = (hidesData) =>
      compareValues({ before: secret('b2xk'), after: secret('bmV3') }, { hidesData }).diff.join('\n');
    expect(diff(true))
      .to.include('+  password: (hidden, after)')
      .and.not.match(/b2xk|bmV3|cm9vdA/);
    expect(diff(false)).to.include('+  password: bmV3');
  });
});

describe("Kubernetes' names", () => {
  it('are taken as kubectl takes them', () => {
    const widgets = (group) =>
      customResource(`widgets.${group}`, { spec: { names: { kind: 'Widget', shortNames: ['wd'] } } });
    const known = [...BUILT_IN, widgets('a.test'), widgets('b.test')];
    const folders = {
      ' Deploy ': 'deployments',
      'deployments.v1.apps': 'deployments',
      svc: 'services/specs',
      node: 'minions',
      ingresses: 'ingress',
      NetworkPolicy: 'networkpolicies',
      'wd.b.test': 'b.test/widgets',
      'deployments.batch': undefined,
    };
    for (const [word, folder] of Object.entries(folders))
      expect(matchResource(word, known)?.folder, word).to.equal(folder);
    expect(() => matchResource('widget', known)).to.throw('could mean widgets.a.test or widgets.b.test');
  });

  it('are read from whole segments of a key', () => {
    const registry = new Registry('k8s/');
    expect(registry.placeOf('/k8s/services/specs/shop/web')).to.deep.equal({
      folder: 'services/specs',
      namespace: 'shop',
      name: 'web',
    });
    expect(registry.placeOf('/k8s/a.test/widgets/blue')).to.deep.equal({
      folder: 'a.test/widgets',
      namespace: '',
      name: 'blue',
    });
    for (const key of ['/k8s/ranges/serviceips', '/k8s/health', '/k8s-2/pods/a/b', 'compact_rev_key'])
      expect(registry.placeOf(key), key).to.equal(undefined);
  });

  it('stay text in the command that a hint gives', () => {
    expect(undeleteCommand(["/registry/roles/shop/a'; b"])).to.equal(
      String.raw`etcd-manager-ctl k8s undelete roles.rbac.authorization.k8s.io 'a'\''; b' -n shop`,
    );
  });

  it('give a hint for the deletion that took the others along', () => {
    const hint = (...keys) => undeleteCommand(keys.map((key) => `/registry/${key}`));
    expect(hint('deployments/a/web', 'pods/a/web-1', 'events/a/x')).to.match(/ deployments.apps web -n a$/);
    expect(hint('namespaces/a', 'secrets/b/x')).to.match(/ namespaces a$/);
    expect(hint('pods/a/bare')).to.match(/ pods bare -n a$/);
    expect(hint('masterleases/10.0.0.1')).to.equal(undefined);
  });

  it('are selected by their labels', () => {
    const labels = { app: 'web', size: '3' };
    for (const text of [
      'app=web',
      ' app == web , !tier',
      'tier!=db',
      'app in (db, web),size>2',
      'tier notin (a)',
    ])
      expect(parseSelector(text)(labels), text).to.equal(true);
    for (const text of ['app=', 'tier', 'app notin (web)', 'size<3', 'constructor'])
      expect(parseSelector(text)(labels), text).to.equal(false);
    expect(() => parseSelector('app in (a')).to.throw('is not part of a label selector');
  });
});

describe('an idle daemon', () => {
  it("loads nothing of Kubernetes' until it is asked", () => {
    const built = (file) => readFileSync(new URL(`../../dist/${file}`, import.meta.url), 'utf8');
    const loaded = (follows: RegExp) => {
      const files = new Set(['etcd-manager.js']);
      for (const file of files) for (const [, next] of built(file).matchAll(follows)) files.add(next);
      return [...files].flatMap((file) => JSON.parse(built(`${file}.map`)).sources);
    };
    // The entry point loads the daemon itself on demand.
    const sources = loaded(/(?:from|import|import\((?="\.\/daemon-))"\.\/([\w-]+\.js)"/g);
    expect(sources).to.include('../src/api/services/kubernetes-service.ts');
    expect(sources.filter((source) => source.includes('/kubernetes/'))).to.deep.equal([]);
  });
});
