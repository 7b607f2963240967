import { createHmac } from 'node:crypto';
import type { Credentials } from '../../runtime/rest/client.js';
import { variable, type Request } from '../../runtime/rest/exchange.js';
import { libraryTokens } from '../../runtime/rest/tokens.js';

/** The headers that a shared key signs, in the order that Azure sets. */
const SIGNED_HEADERS = [
  ...['content-encoding', 'content-language', 'content-length', 'content-md5', 'content-type', 'date'],
  ...['if-modified-since', 'if-match', 'if-none-match', 'if-unmodified-since', 'range'],
];

/** The Azure CLI's variables for a key or a SAS token, or else Azure's default credentials. */
export function blobCredentials(account: string, env: NodeJS.ProcessEnv): Credentials {
  const key = variable(env, 'AZURE_STORAGE_KEY');
  if (key) return { sign: (request) => withSharedKey(request, account, Buffer.from(key, 'base64')) };
  const sas = variable(env, 'AZURE_STORAGE_SAS_TOKEN')?.replace(/^\?/, '');
  if (!sas) return libraryTokens('Azure', 'https://storage.azure.com/.default', env);
  return {
    sign({ url, ...request }) {
      const search = [url.search, sas].filter(Boolean).join('&');
      return { ...request, url: Object.assign(new URL(url), { search }) };
    },
  };
}

function withSharedKey(request: Request, account: string, key: Buffer): Request {
  const { method = 'GET', url, headers = {}, body } = request;
  const sent: Record<string, string> = { ...headers, 'content-length': String(body?.length || '') };
  const lines = (pairs: Iterable<[string, string]>): string[] =>
    [...pairs].sort(([a], [b]) => (a < b ? -1 : 1)).map((pair) => pair.join(':'));
  const text = [
    method,
    ...SIGNED_HEADERS.map((name) => sent[name] ?? ''),
    ...lines(Object.entries(headers).filter(([name]) => name.startsWith('x-ms-'))),
    `/${account}${url.pathname}`,
    ...lines(url.searchParams),
  ].join('\n');
  const signature = createHmac('sha256', key).update(text).digest('base64');
  return { ...request, headers: { ...headers, authorization: `SharedKey ${account}:${signature}` } };
}
