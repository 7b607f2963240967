import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { Agent } from 'node:https';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { exchange, readReply } from '../../src/runtime/rest/exchange.js';
import { blobCredentials } from '../../src/store/azure/credentials.js';
import { AZURITE } from './programs.js';

export const ACCOUNT = 'testaccount';

/** Starts Azurite's blob service. With a certificate it speaks TLS, and takes Entra tokens as well as its key. */
export async function startAzurite(
  host = '127.0.0.1',
  tls?: { certFile: string; keyFile: string; cert: Buffer },
) {
  const cwd = await mkdtemp(path.join(tmpdir(), 'azurite-'));
  const key = randomBytes(32).toString('base64');
  const server = spawn(
    process.execPath,
    [
      path.join(AZURITE, 'node_modules/azurite/dist/src/blob/main.js'),
      ...['--blobHost', host, '--blobPort', '0', '--inMemoryPersistence', '--disableTelemetry', '--silent'],
      ...(tls ? ['--oauth', 'basic', '--cert', tls.certFile, '--key', tls.keyFile] : []),
    ],
    { cwd, env: { AZURITE_ACCOUNTS: `${ACCOUNT}:${key}` }, stdio: ['ignore', 'pipe', 'inherit'] },
  );
  let origin;
  for await (const line of createInterface(server.stdout))
    if ((origin = /listens on (\S+)/.exec(line)?.[1])) break;
  if (!origin) throw new Error('Azurite did not start');
  server.stdout.resume();
  const env = { AZURE_STORAGE_SERVICE_ENDPOINT: `${origin}/${ACCOUNT}`, AZURE_STORAGE_KEY: key };

  /** A PUT that the store itself never sends. */
  async function put(target: string, more = {}): Promise<void> {
    const { signal } = new AbortController();
    const url = new URL(`${origin}/${ACCOUNT}/${target}`);
    const headers = { 'x-ms-version': '2023-11-03', 'x-ms-date': new Date().toUTCString(), ...more };
    const request = await blobCredentials(ACCOUNT, env).sign({ method: 'PUT', url, headers });
    const { status, text } = await readReply(
      await exchange(request, tls ? new Agent({ ca: tls.cert }) : false, signal),
    );
    if (status !== 201) throw new Error(text);
  }

  return {
    origin,
    env,
    put,
    async container(): Promise<string> {
      const name = `test-${randomBytes(6).toString('hex')}`;
      await put(`${name}?restype=container`);
      return name;
    },
    async stop(): Promise<void> {
      if (server.kill('SIGKILL')) await once(server, 'exit');
      await rm(cwd, { recursive: true });
    },
  };
}
