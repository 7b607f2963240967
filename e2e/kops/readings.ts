// What the stories about kOps compare before and after a change of daemon.
import { existsSync, readdirSync } from 'node:fs';
import path from 'node:path';
import type { TestHost } from '../harness/host.js';
import { until } from '../harness/until.js';

export async function memberIdsOf(host: TestHost): Promise<bigint[]> {
  const members = await until('the member list', () => host.client().members());
  return members.map(({ id }) => id).sort();
}

export function setAsideOn({ dataDir }: TestHost): string[] {
  const trash = path.join(dataDir, 'data-trashcan');
  return existsSync(trash) ? readdirSync(trash) : [];
}

export async function put(host: TestHost, key: string, value: string): Promise<void> {
  const request = { key: Buffer.from(key), value: Buffer.from(value) };
  await until('a write', () => host.client().raw.kv.put(request, { deadline: Date.now() + 5000 }));
}

export async function valueOn(host: TestHost, key: string): Promise<string | undefined> {
  const request = { key: Buffer.from(key) };
  const { kvs } = await until('a read', () =>
    host.client().raw.kv.range(request, { deadline: Date.now() + 5000 }),
  );
  return kvs[0]?.value.toString();
}
