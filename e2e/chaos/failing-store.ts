import { once } from 'node:events';
import http from 'node:http';
import { refuse } from '../../test/store/s3-front.js';

export interface StoreFault {
  mode: 'refuse' | 'hang' | 'deny-writes' | 'lose-replies';
  /** The one host that it fails for; by default, all. */
  address?: string;
}

/** Stands before an S3 server. A request that hung is carried out when its fault ends, however late that is. */
export async function startFailingStore(target: string, address: string) {
  const faults = new Map<StoreFault, Promise<void>>();
  const agent = new http.Agent({ keepAlive: true });

  async function serve(request: http.IncomingMessage, response: http.ServerResponse) {
    const { method, url, headers, socket } = request;
    const [fault, ended] =
      [...faults].find(([{ address }]) => !address || address === socket.remoteAddress) ?? [];
    const body = Buffer.concat(await request.toArray());
    const writes = method !== 'GET' && method !== 'HEAD';
    if (fault?.mode === 'refuse') return refuse(response, 503, 'ServiceUnavailable');
    if (fault?.mode === 'deny-writes' && writes) return refuse(response, 403, 'AccessDenied');
    if (fault?.mode === 'hang') await ended;
    const upstream = http.request(target + url, { method, headers, agent }).end(body);
    const [answer] = await once(upstream, 'response');
    const reply = Buffer.concat(await answer.toArray());
    if (fault?.mode === 'lose-replies' && writes) return response.destroy();
    response.writeHead(answer.statusCode, answer.headers).end(reply);
  }

  const server = http.createServer(
    (request, response) => void serve(request, response).catch(() => response.destroy()),
  );
  await once(server.listen(0, address), 'listening');
  return {
    endpoint: `http://${address}:${server.address().port}`,
    /** Returns what ends the fault. */
    fail(fault: StoreFault): () => void {
      let end;
      faults.set(fault, new Promise((resolve) => (end = resolve)));
      return () => end(faults.delete(fault));
    },
  };
}
