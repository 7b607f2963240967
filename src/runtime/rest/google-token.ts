import type http from 'node:http';
import https from 'node:https';
import { GoogleAuth } from 'google-auth-library';
import type { Token } from './tokens.js';

/** For a token that comes without its time. */
const ASSUMED_LIFE_MS = 10 * 60_000;

/** Application default credentials. Only the token program may load this. */
export function googleToken(httpsAgent: http.Agent): (scope: string) => Promise<Token> {
  // Not all of its clients pass an agent on.
  https.globalAgent = httpsAgent as https.Agent;
  return async (scopes) => {
    // With no project named, it would run gcloud to find one.
    const client = await new GoogleAuth({ scopes, projectId: 'unused' }).getClient();
    const { token } = await client.getAccessToken();
    const untilMs = client.credentials.expiry_date;
    return { value: token ?? '', lifeMs: untilMs ? untilMs - Date.now() : ASSUMED_LIFE_MS };
  };
}
