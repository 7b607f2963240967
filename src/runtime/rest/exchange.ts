import http, { type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import https from 'node:https';
import * as z from 'zod';
import { invalid, messageOf } from '../errors.js';
import { parseJson } from '../json.js';

export interface Request {
  method?: string | undefined;
  url: URL;
  headers?: Record<string, string> | undefined;
  body?: Buffer | undefined;
}

export interface Reply {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
}

/** Far more than a page of any listing. */
const LONGEST_REPLY_BYTES = 32 * 1024 * 1024;

/** One request. It resolves with the headers, and follows no redirect. With no agent it meets no proxy. */
export function exchange(
  { method = 'GET', url, headers, body }: Request,
  agent: http.Agent | false,
  signal: AbortSignal,
): Promise<IncomingMessage> {
  const options = { method, agent, signal, headers: { 'user-agent': 'etcd-manager', ...headers } };
  return new Promise((resolve, reject) => {
    (url.protocol === 'https:' ? https : http)
      // A failure before the first read surfaces at that read.
      .request(url, options, (message) => resolve(message.on('error', () => {})))
      .on('error', reject)
      .end(body);
  });
}

export async function readReply(message: IncomingMessage): Promise<Reply> {
  const chunks: Buffer[] = [];
  let sizeBytes = 0;
  for await (const chunk of message as AsyncIterable<Buffer>) {
    sizeBytes += chunk.length;
    if (sizeBytes > LONGEST_REPLY_BYTES) throw new Error('the reply is far too long');
    chunks.push(chunk);
  }
  return {
    status: message.statusCode ?? 0,
    headers: message.headers,
    text: Buffer.concat(chunks).toString(),
  };
}

/** A connection that fails on every address has a code and no message. */
export function whyUnanswered(error: unknown): string {
  return messageOf(error) || String((error as NodeJS.ErrnoException).code);
}

/** A server's own words, fit for one line of a log. */
export function oneLine(text: string): string {
  return text
    .slice(0, 2000)
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim()
    .slice(0, 400);
}

/** An empty variable counts as unset. */
export function variable(env: NodeJS.ProcessEnv, name: string): string | undefined {
  return env[name]?.trim() || undefined;
}

/** The URL in a variable, or else the usual one. It ends in a slash. A bare host means `bareScheme`, if there is one. */
export function endpoint(env: NodeJS.ProcessEnv, name: string, usual: string, bareScheme?: 'http'): URL {
  const typed = variable(env, name) ?? usual;
  const text = bareScheme && !typed.includes('://') ? `${bareScheme}://${typed}` : typed;
  if (/^https?:\/\/[^?#]+$/i.test(text) && URL.canParse(text)) return new URL(text.replace(/\/*$/, '/'));
  throw invalid(`${name} is not an http:// or https:// URL`, `write it like ${usual}`);
}

/** Leaves out the parameters that are undefined. A space is `%20`, since not every server reads `+` as one. */
export function urlAt(base: URL, path: string, query: Record<string, string | undefined> = {}): URL {
  const url = new URL(`./${path}`, base);
  url.search = Object.entries(query)
    .flatMap(([name, value]) => (value === undefined ? [] : `${name}=${encodeURIComponent(value)}`))
    .join('&');
  return url;
}

/** A link from a reply, kept to our own endpoint so that the credentials go nowhere else. */
export function linkAt(base: URL, link: string): URL {
  const { pathname, search } = new URL(link, base);
  return Object.assign(new URL(base), { pathname, search });
}

/** Why a server refused: its own code, or an empty one, and its words. */
export interface Fault {
  code: string;
  message: string;
}

const faultSchema = z.object({
  message: z.string(),
  // Azure's and Hetzner's; Google's is the status again.
  code: z.string().optional().catch(undefined),
  // DigitalOcean's.
  id: z.string().optional(),
  // Google's.
  errors: z.array(z.object({ reason: z.string().optional() })).optional(),
});
const refusalSchema = z
  .object({ error: faultSchema })
  .transform(({ error }) => error)
  .or(faultSchema);

/** Reads a refusal in JSON. Anything else, such as a proxy's page, is passed on as text. */
export function faultOf({ status, text }: Reply): Fault {
  try {
    const { message, code, id, errors } = parseJson(refusalSchema, text, 'the refusal');
    return { code: oneLine(code ?? id ?? errors?.[0]?.reason ?? ''), message: oneLine(message) };
  } catch {
    return { code: '', message: oneLine(text) || `HTTP status ${status}` };
  }
}
