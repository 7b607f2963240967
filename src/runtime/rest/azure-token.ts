import type http from 'node:http';
import { createDefaultHttpClient } from '@azure/core-rest-pipeline';
import { DefaultAzureCredential } from '@azure/identity';
import type { Token } from './tokens.js';

/** Azure's default credentials. Only the token program may load this. */
export function azureToken(httpsAgent: http.Agent): (scope: string) => Promise<Token> {
  const client = createDefaultHttpClient();
  const credential = new DefaultAzureCredential({
    httpClient: {
      sendRequest: (request) =>
        client.sendRequest(
          Object.assign(request, { agent: /^https:/.test(request.url) ? httpsAgent : undefined }),
        ),
    },
  });
  return async (scope) => {
    const { token, expiresOnTimestamp } = await credential.getToken(scope);
    return { value: token, lifeMs: expiresOnTimestamp - Date.now() };
  };
}
