import { once } from 'node:events';
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import tls from 'node:tls';
import { DaemonCertificates } from '../../src/pki/daemon-certificates.js';
import { initAuthorities } from '../../src/pki/init.js';
import { systemClock } from '../../src/runtime/clock.js';
import { silentLog } from '../../src/runtime/log.js';

export const DAY_MS = 86_400_000;

/** Gives each test of a suite a directory with a copy of the same three CAs, which last 1,000 days. */
export function scratchPki() {
  let parent;
  const pki = {
    dir: '',
    /** Moves the daemon's wall clock. */
    skewMs: 0,
    file: (...parts) => path.join(pki.dir, ...parts),
    open: (options = {}) =>
      DaemonCertificates.open({
        pkiDir: pki.dir,
        validityMs: 100 * DAY_MS,
        insecure: false,
        etcdInsecure: false,
        watchCerts: [],
        clock: { ...systemClock, wallMs: () => Date.now() + pki.skewMs },
        log: silentLog,
        ...options,
      }),
  };
  before(async () => {
    parent = mkdtempSync(path.join(tmpdir(), 'pki-'));
    await initAuthorities(path.join(parent, 'original'), { validityMs: 1000 * DAY_MS });
  });
  beforeEach(() => {
    pki.skewMs = 0;
    pki.dir = mkdtempSync(path.join(parent, 'copy-'));
    cpSync(path.join(parent, 'original'), pki.dir, { recursive: true });
  });
  after(() => rmSync(parent, { recursive: true, force: true }));
  return pki;
}

/** Makes a mutual TLS connection to a daemon's gRPC credentials, and returns the caller's subject. */
export async function handshake({ ca, serverCert, key }, client, servername) {
  const server = tls.createServer({ ca, cert: serverCert, key, requestCert: true });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const socket = tls.connect({ ...client, host: '127.0.0.1', port: server.address().port, servername });
  try {
    const accepting = new Promise((resolve, reject) =>
      server.on('secureConnection', resolve).on('tlsClientError', reject),
    );
    const [accepted] = await Promise.all([accepting, once(socket, 'secureConnect')]);
    const { CN, O } = accepted.getPeerCertificate().subject;
    accepted.destroy();
    return { commonName: CN, organizations: O ? [O] : [] };
  } finally {
    socket.destroy();
    server.close();
  }
}
