import { randomUUID } from 'node:crypto';
import { serve } from './front.js';

/** An instance's metadata service with IMDSv2 required. `values` has the paths below `meta-data/`. */
export function serveMetadata(address: string, values: Record<string, string | undefined>) {
  const token = randomUUID();
  return serve(address, ({ method, url, headers }, response) => {
    if (method === 'PUT' && url === '/latest/api/token') {
      const ttl = Number(headers['x-aws-ec2-metadata-token-ttl-seconds']);
      return ttl >= 1 && ttl <= 21_600 ? response.end(token) : response.writeHead(400).end();
    }
    if (headers['x-aws-ec2-metadata-token'] !== token) return response.writeHead(401).end();
    const value = values[url.replace(/^\/latest\/meta-data\//, '')];
    return value === undefined ? response.writeHead(404).end() : response.end(value);
  });
}
