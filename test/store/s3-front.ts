import { once } from 'node:events';
import http from 'node:http';

/**
 * Stands before an S3 server and records each request. `intercept` may answer one itself, by
 * returning true, to play what that server cannot: AWS's refusals and redirects, and faults.
 */
export async function startS3Front(target: string) {
  const requests = [];
  const server = http.createServer((request, response) => {
    const { method, url, headers } = request;
    requests.push({ method, url, headers });
    if (front.intercept(request, response)) return void request.resume();
    const upstream = http.request(target + url, { method, headers, agent: false }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    });
    request.pipe(upstream).on('error', () => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const front = {
    endpoint: `http://127.0.0.1:${server.address().port}`,
    requests,
    intercept: (() => false) as (request, response) => unknown,
    stop: () => server.close().closeAllConnections(),
  };
  return front;
}

export function refuse(response, status, code, { message = code, headers = {} } = {}) {
  return response
    .writeHead(status, headers)
    .end(`<Error><Code>${code}</Code><Message>${message}</Message></Error>`);
}
