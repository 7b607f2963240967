// Reads the store and a volume as strictly as kOps' daemon does. Whatever would stop that daemon throws.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect } from 'chai';
import { parse as parseYaml } from 'yaml';
import { RESERVED_PREFIX } from '../../../src/store/keys.js';
import { STATE } from './wire.js';

const SPEC = { memberCount: 'integer', etcdVersion: 'string' };
export const SHAPES = {
  spec: SPEC,
  meta: { etcdVersion: 'string', timestamp: 'integer', clusterSpec: SPEC },
  command: { timestamp: 'integer', restoreBackup: { clusterSpec: SPEC, backup: 'string' } },
};

/** proto3 JSON: either spelling of a field, integers quoted or bare, and no unknown or repeated field. */
export function parseStrictly(text: string, shape) {
  // JSON.parse lets a repeated key pass, and the YAML parser does not.
  parseYaml(text);
  return conform(JSON.parse(text), shape);
}

function conform(value, shape) {
  if (shape === 'string') expect(value).to.be.a('string');
  else if (shape === 'integer') expect(JSON.stringify(value)).to.match(/^"?-?\d+"?$/);
  if (typeof shape === 'string') return value;
  expect(value).to.be.an('object');
  const result = {};
  for (const [key, inner] of Object.entries(value)) {
    const name = key.replace(/_(.)/g, (_match, letter) => letter.toUpperCase());
    if (!(name in shape) || name in result) throw new Error(`unknown or duplicate field "${key}"`);
    result[name] = conform(inner, shape[name]);
  }
  return result;
}

/** Listing is recursive, so a file of one of these names counts wherever it lies. */
export function readStore(root: string) {
  const files = filesIn(root).sort();
  const read = (file, shape) => parseStrictly(readFileSync(path.join(root, file), 'utf8'), shape);
  const named = (name) => files.filter((file) => path.basename(file) === name);
  const marker = path.join(root, 'control/etcd-cluster-created');
  if (existsSync(marker)) expect(readFileSync(marker), 'the marker').to.not.have.length(0);
  return {
    spec: read('control/etcd-cluster-spec', SHAPES.spec),
    created: existsSync(marker),
    commands: named('_command.json').map((file) => ({ file, ...read(file, SHAPES.command) })),
    backups: named('_etcd_backup.meta').map((file) => {
      const name = path.dirname(file);
      expect(name).to.match(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ-\d{6}$/);
      expect(files).to.include(`${name}/etcd.backup.gz`);
      return { name, ...read(file, SHAPES.meta) };
    }),
  };
}

/** A write's temporary folder and its lock come and go at any moment, so they are not entered. */
function filesIn(root: string, folder = ''): string[] {
  return readdirSync(path.join(root, folder), { withFileTypes: true }).flatMap((entry) => {
    const name = path.join(folder, entry.name);
    if (!entry.isDirectory()) return [name];
    return entry.name.startsWith(RESERVED_PREFIX) ? [] : filesIn(root, name);
  });
}

/** Undefined for a volume that is not a member's. */
export function readState(baseDir: string) {
  const file = path.join(baseDir, 'state');
  const state = existsSync(file) ? STATE.deserialize(readFileSync(file)) : undefined;
  return state?.cluster ? state : undefined;
}

/** All that kOps' daemon needs of a volume to go on with its member. */
export function expectFitForGo(
  baseDir: string,
  own: { name: string; peerUrls: string[]; etcdVersion: string },
) {
  const { cluster, new_cluster, etcd_version, quarantined } = readState(baseDir);
  expect({ new_cluster, etcd_version, quarantined }).to.eql({
    new_cluster: false,
    etcd_version: own.etcdVersion,
    quarantined: false,
  });
  const entries = cluster.nodes.filter(({ name }) => name === own.name);
  expect(entries.map(({ peer_urls, tls_enabled }) => [peer_urls, tls_enabled])).to.eql([
    [own.peerUrls, true],
  ]);
  expect(readdirSync(path.join(baseDir, 'data', cluster.cluster_token, 'member'))).to.include('wal');
  for (const leaf of ['peers/me', 'clients/server']) {
    const [pem, keyPem] = ['crt', 'key'].map((end) =>
      readFileSync(path.join(baseDir, 'pki', cluster.cluster_token, `${leaf}.${end}`), 'utf8'),
    );
    const key = createPrivateKey(keyPem);
    expect(pem.match(/BEGIN CERTIFICATE/g), leaf).to.have.length(1);
    expect([key.asymmetricKeyType, new X509Certificate(pem).checkPrivateKey(key)]).to.eql(['rsa', true]);
  }
}
