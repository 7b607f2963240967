import { writeFile } from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import type { EtcdLaunch } from '../../src/etcd/launch.js';
import { keyPem, newRsaKey } from '../../src/pki/pem.js';
import { buildCertificate } from '../../src/runtime/x509.js';
import { DEFAULT_ETCD } from '../parts/needs.js';
import { loopbackAddress } from '../parts/plain-etcd.js';

/** A lone member on an address of its own, with a short election. */
export function loneLaunch(dataDir, { scheme = 'http', ...changes } = {}): EtcdLaunch {
  const listenAddress = loopbackAddress();
  const peerUrls = [`${scheme}://${listenAddress}:23800`];
  return {
    name: 'etcd-a',
    version: DEFAULT_ETCD,
    dataDir,
    token: 'token',
    initialCluster: [{ name: 'etcd-a', peerUrls }],
    initialState: 'new',
    peerUrls,
    clientUrls: [`${scheme}://${listenAddress}:23790`],
    listenAddress,
    metricsUrls: [],
    tuning: { variables: { ETCD_HEARTBEAT_INTERVAL: '10', ETCD_ELECTION_TIMEOUT: '100' } },
    ...changes,
  };
}

let sharedKey;

/** A CA and a certificate for both usages, as files and as a client's `tls`. */
export async function writeCertificates(directory, hosts) {
  const key = await (sharedKey ??= newRsaKey());
  const validity = { notBeforeMs: Date.now() - 60_000, notAfterMs: Date.now() + 3_600_000 };
  const signer = buildCertificate({ commonName: 'ca', usages: 'ca' }, key, validity);
  const subject = { commonName: 'member', hosts, usages: ['server', 'client'] };
  const leaf = buildCertificate(subject, key, validity, { signer, key });
  const tls = {
    ca: Buffer.from(String(signer)),
    cert: Buffer.from(String(leaf)),
    key: Buffer.from(keyPem(key)),
  };
  const files = {};
  for (const [name, content] of Object.entries(tls)) {
    await writeFile((files[`${name}File`] = path.join(directory, `${name}.pem`)), content);
  }
  return { files, tls };
}

/** Repeats a check until it stops throwing. */
export async function eventually(check) {
  const deadline = Date.now() + 40_000;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await delay(15);
    }
  }
}

export const failureOf = (promise) =>
  promise.then(
    () => Promise.reject(new Error('it did not fail')),
    (error) => error,
  );
