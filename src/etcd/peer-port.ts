import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import http from 'node:http';
import https from 'node:https';
import { withDeadline } from '../runtime/deadline.js';
import { hasCode } from '../runtime/errors.js';
import { trustAnchors } from '../runtime/trust-anchors.js';
import type { EtcdLaunch } from './launch.js';
import { localUrls } from './settings.js';

/**
 * Whether etcd serves its peer port. An open port is not enough: etcd binds it early, and a second
 * member that starts before it is served waits out a timeout on it.
 */
export async function peerPortAnswers(launch: EtcdLaunch, timeoutMs: number): Promise<boolean> {
  const [url = ''] = localUrls(launch.peerUrls, launch.listenAddress);
  const files = launch.tls?.peer;
  const ask = async (signal: AbortSignal): Promise<boolean> => {
    const options = { path: '/version', agent: false, signal };
    const request = files
      ? https.get(url, {
          ...options,
          ca: trustAnchors(await readFile(files.caFile)),
          cert: await readFile(files.certFile),
          key: await readFile(files.keyFile),
          // The certificate names the advertised host, not the address that is listened on.
          checkServerIdentity: () => undefined,
        })
      : http.get(url, options);
    request.on('error', () => {});
    const [response] = (await once(request, 'response')) as [http.IncomingMessage];
    response.resume();
    return true;
  };
  // etcd hangs up on a caller whose address is not in its certificate, and that is an answer too.
  return withDeadline(timeoutMs, undefined, ask).catch((error) => hasCode(error, 'ECONNRESET', 'EPIPE'));
}
