import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';

/** A call of etcd's v2 API that must succeed, such as `PUT /a/b?value=c`. It takes `ETCD_ENABLE_V2=true`. */
export async function v2Request({ url, tls }: { url: string; tls?: object }, method: string, key: string) {
  const request = (tls ? https : http).request(`${url}/v2/keys${key}`, { method, agent: false, ...tls });
  const [response] = await once(request.end(), 'response');
  expect(response.statusCode, await text(response)).to.be.within(200, 201);
}
