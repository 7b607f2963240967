import { expect } from 'chai';
import { readRecord } from '../../src/store/record-object.js';
import type { TestCluster } from './cluster.js';
import type { TestHost } from './host.js';
import { until } from './until.js';

/** Runs a ctl command that must succeed, and gives its JSON. */
export async function ctlJson(cluster: TestCluster, ...args: string[]) {
  const { code, stdout, stderr } = await cluster.ctl(...args, '-o', 'json');
  expect(code, `${args.join(' ')}: ${stdout}${stderr}`).to.equal(0);
  return JSON.parse(stdout);
}

export async function recordOf(cluster: TestCluster) {
  return (await readRecord(cluster.store)).record;
}

export async function put(host: TestHost, key: string, value: string): Promise<void> {
  const request = { key: Buffer.from(key), value: Buffer.from(value) };
  await until(`a write of ${key}`, () => host.client().raw.kv.put(request, { deadline: Date.now() + 5000 }));
}

/** A linearizable read of one key on each of the hosts. */
export function valuesOn(hosts: TestHost[], key: string): Promise<(string | undefined)[]> {
  const read = (host: TestHost) =>
    until(`a read on ${host.name}`, () =>
      host.client().raw.kv.range({ key: Buffer.from(key) }, { deadline: Date.now() + 5000 }),
    );
  return Promise.all(hosts.map(async (host) => (await read(host)).kvs[0]?.value.toString()));
}

/** Resolves once a backup of the present epoch is stored, and with it the duty is taken up. */
export async function backUp(cluster: TestCluster): Promise<string> {
  await cluster.until('the backup duty', ({ backups }) => backups?.archivist);
  return (await ctlJson(cluster, 'backup', 'create')).name;
}
