import { readdirSync, readFileSync } from 'node:fs';
import https from 'node:https';
import path from 'node:path';
import type { TLSSocket } from 'node:tls';
import type { Credentials } from '../../src/pki/pem.js';
import type { TestHost } from './host.js';

/** Asks for etcd's version over a new mutual TLS connection, and returns the certificate that it served. */
export function servedCertificate(host: TestHost, port: number, { ca, cert, key }: Credentials) {
  const options = {
    ca,
    cert,
    key,
    host: host.address,
    port,
    servername: host.name,
    path: '/version',
    agent: false,
  };
  return new Promise<ReturnType<TLSSocket['getPeerCertificate']>>((resolve, reject) => {
    https
      .get(options, (response) => {
        const served = (response.socket as TLSSocket).getPeerCertificate();
        response.resume();
        if (response.statusCode === 200) resolve(served);
        else reject(new Error(`${host.name}:${port} answered ${response.statusCode}`));
      })
      .on('error', reject);
  });
}

/** What the host's etcd shows to its peers just now. */
export function peerCredentials({ dataDir }: TestHost): Credentials {
  const [token] = readdirSync(path.join(dataDir, 'pki'));
  const read = (file: string) => readFileSync(path.join(dataDir, 'pki', token, 'peers', file));
  return { ca: read('ca.crt'), cert: read('me.crt'), key: read('me.key') };
}
