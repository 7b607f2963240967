import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { connect } from 'node:net';
import { withDeadline } from '../runtime/deadline.js';
import { hasCode, ManagerError, messageOf } from '../runtime/errors.js';
import { trustAnchors } from '../runtime/trust-anchors.js';
import { type EtcdLaunch, readTlsFiles } from './launch.js';
import { localUrls } from './settings.js';

const REACH_MS = 2000;

/**
 * Whether etcd serves its peer port. An open port is not enough: etcd binds it early, and a second
 * member that starts before it is served waits out a timeout on it.
 */
export async function peerPortAnswers(launch: EtcdLaunch, timeoutMs: number): Promise<boolean> {
  const [url = ''] = localUrls(launch.peerUrls, launch.listenAddress);
  const ask = async (signal: AbortSignal): Promise<boolean> => {
    const options = { path: '/version', agent: false, signal };
    const pems = launch.tls && (await readTlsFiles(launch.tls.peer));
    // The certificate names the advertised host, not the address that is listened on.
    const tls = pems && { ...pems, ca: trustAnchors(pems.ca), checkServerIdentity: () => undefined };
    const request = tls ? https.get(url, { ...options, ...tls }) : http.get(url, options);
    request.on('error', () => {});
    const [response] = (await once(request, 'response')) as [http.IncomingMessage];
    response.resume();
    return true;
  };
  // etcd hangs up on a caller whose address is not in its certificate, and that is an answer too.
  return withDeadline(timeoutMs, undefined, ask).catch((error) => hasCode(error, 'ECONNRESET', 'EPIPE'));
}

/** Throws unless this host can connect to each. A firewall may well let only the old port through. */
export async function reachPeerPorts(peerUrls: string[]): Promise<void> {
  for (const url of peerUrls) {
    const socket = connect(placeOf(url)).on('error', () => {});
    await withDeadline(REACH_MS, undefined, () => once(socket, 'connect'))
      .catch((cause: unknown) => {
        throw new ManagerError('failed', `${url} is out of reach: ${messageOf(cause)}`, {
          hint: 'open that port between the members, or put --peer-urls back',
          cause,
        });
      })
      .finally(() => socket.destroy());
  }
}

export function placeOf(url: string): { host: string; port: number } {
  const { hostname, port, protocol } = new URL(url);
  return { host: hostname.replace(/^\[|\]$/g, ''), port: Number(port || (protocol === 'https:' ? 443 : 80)) };
}
