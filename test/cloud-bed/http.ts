import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import { buffer } from 'node:stream/consumers';

export interface Asked {
  method: string;
  url: URL;
  query: Record<string, string>;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

/** A body that is no text or bytes goes as JSON. */
export type Answer = [status: number, body?: unknown, headers?: Record<string, string>];

/** Serves a fake, and keeps what it was asked. With no answer, the connection is cut. */
export async function serveFake(
  address: string,
  handle: (asked: Asked) => Answer | undefined | Promise<Answer | undefined>,
) {
  const exchanges: (Asked & { answer?: Answer })[] = [];
  const server = createServer(async (request, response) => {
    const { method, headers } = request;
    const url = new URL(request.url, `http://${headers.host}`);
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    const asked = { method, url, query: Object.fromEntries(url.searchParams), headers, body };
    const answer = await handle(asked);
    exchanges.push({ ...asked, answer });
    if (!answer) return void response.destroy();
    const [status, content = '', more] = answer;
    const isRaw = typeof content === 'string' || Buffer.isBuffer(content);
    const bytes = Buffer.from(isRaw ? content : JSON.stringify(content));
    const type = isRaw ? 'text/plain' : 'application/json';
    response.writeHead(status, { 'content-type': type, 'content-length': bytes.length, ...more }).end(bytes);
  });
  await once(server.listen(0, address), 'listening');
  return {
    url: `http://${address}:${server.address().port}`,
    exchanges,
    close: () => server.close().closeAllConnections(),
  };
}

/** Answers by the first of the routes, such as `GET /v1/servers/(\d+)`, that fits. */
export function route(
  { method, url }: Asked,
  routes: Record<string, (...parts: string[]) => Answer>,
): Answer {
  for (const [pattern, answer] of Object.entries(routes)) {
    const match = new RegExp(`^${pattern}$`, 'i').exec(`${method} ${url.pathname}`);
    if (match) return answer(...match.slice(1));
  }
  throw new Error(`the fake has no ${method} ${url.pathname}`);
}
