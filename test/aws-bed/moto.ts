import { spawn } from 'node:child_process';
import { partPath } from '../parts/programs.js';

export const REGION = 'us-east-1';

let started: Promise<string> | undefined;

/** The URL of this process's moto. It takes seconds to start, so every test of a file shares it. */
export function motoUrl(): Promise<string> {
  return (started ??= new Promise((resolve, reject) => {
    const program = [partPath('moto', 'moto_server'), '-H', '127.0.0.1', '-p', '0'];
    const child = spawn('setpriv', ['--pdeathsig', 'KILL', ...program], {
      env: {
        MOTO_EC2_LOAD_DEFAULT_AMIS: 'false',
        MOTO_IAM_LOAD_MANAGED_POLICIES: 'true',
        PATH: process.env.PATH,
      },
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    let said = '';
    child.stderr.on('data', (text) => {
      said = (said + text).slice(-4000);
      const url = /Running on (http:\/\/[\d.:]+)\s/.exec(said)?.[1];
      if (!url) return;
      // Not sooner, or a program that waits for nothing else would end.
      child.stderr.unref();
      child.unref();
      resolve(url);
    });
    child.on('error', reject).on('exit', () => reject(new Error(`moto ended: ${said}`)));
  }));
}

export interface Reply {
  status: number;
  body: string;
}

/** moto tells services and regions apart by the scope in the signature. */
export async function askMoto(service: string, method: string, path: string, body?: string): Promise<Reply> {
  const response = await fetch(`${await motoUrl()}${path}`, {
    method,
    body: body || undefined,
    headers: {
      authorization: `AWS4-HMAC-SHA256 Credential=testing/20260101/${REGION}/${service}/aws4_request, SignedHeaders=host, Signature=0`,
      'content-type': service === 'ec2' ? 'application/x-www-form-urlencoded' : 'application/xml',
    },
  });
  return { status: response.status, body: await response.text() };
}

/** An EC2 call of the test's own, which the strict layer neither sees nor counts. */
export async function ec2(Action: string, parameters: Record<string, string> = {}): Promise<string> {
  const form = new URLSearchParams({ Action, Version: '2016-11-15', ...parameters });
  const { status, body } = await askMoto('ec2', 'POST', '/', form.toString());
  if (status !== 200) throw new Error(`${Action}: ${body}`);
  return body;
}

/** The text of the first element with this name. */
export function field(xml: string, name: string): string {
  return new RegExp(`<${name}>(?:<!\\[CDATA\\[)?([^<\\]]*)`).exec(xml)?.[1] ?? '';
}

/** The outermost `<item>` elements. */
export function items(xml: string): string[] {
  const found = [];
  let [depth, start] = [0, 0];
  for (const { 0: tag, index } of xml.matchAll(/<\/?item>/g)) {
    if (tag === '<item>' && depth++ === 0) start = index;
    if (tag === '</item>' && --depth === 0) found.push(xml.slice(start, index + tag.length));
  }
  return found;
}
